/* What the user could change, judged from a digested snapshot. */
#pragma once

#include "report/snapshot.h"

/* Whether frees have waited for enough of the run to be worth a word. */
bool advice_waits_matter(const struct snapshot *snapshot);

void advice_add(struct snapshot *snapshot);
