/* The second layer of a report: what is inside the frameworks' caches. Signal-safe; it needs the
 * report's lock. */
#pragma once

#include "report/snapshot.h"

/* Completes caches and marks their segments, before any row is made. */
void tensors_find_caches(struct snapshot *snapshot);

/* Also fills peak_tensors and live_tensors. */
void tensors_digest(struct snapshot *snapshot);
