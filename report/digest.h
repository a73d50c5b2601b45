/* Names a snapshot's sites, and sorts them into the lists that describe the run.
 * It needs the report's lock, and not the tracker's. Signal-safe. */
#pragma once

#include "report/snapshot.h"

/* Folds the program's own allocation wrappers. Call it before anything names a line. */
void digest_wrappers(struct snapshot *snapshot);

/* Finds the line behind each part of the footprints. */
void digest_footprints(struct snapshot *snapshot);

/* Fills peak, peak_by_library, churn, history and waits, and names the faults. */
void digest_history(struct snapshot *snapshot);

/* Every live site of one device's space, whoever owns it. */
struct site_row *digest_holders(struct snapshot *snapshot, enum space space, int device);

/* After leaks_judge, in place of the rest: keeps only the totals and the largest sites. */
void digest_summary(struct snapshot *snapshot);
