/* What the program's own sites held at the tracker's mark, at the peak since, and now. Signal-safe;
 * it needs the report's lock. */
#pragma once

#include "report/snapshot.h"
#include "report/symbols/suppressions.h"

/* Fills changes. It leaves out the sites that have
 * not changed, and those that are kept or suppressed. */
void changes_find(struct snapshot *snapshot, const struct suppression *suppressions);
