/* The verdict on each site: leaked, kept, suppressed or growing. Signal-safe; it needs the report's
 * lock. */
#pragma once

#include "report/snapshot.h"
#include "report/symbols/suppressions.h"

/* Fills leaks, leaks_by_line, leaked, kept, suppressed, objects and growth. */
void leaks_judge(struct snapshot *snapshot, const struct suppression *suppressions);

/* The first pattern of the list that matches the site, or NULL. */
const char *leaks_suppression(const struct snapshot *snapshot, const struct suppression *list,
                              struct site_copy *site);
