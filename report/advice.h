/* What the user could change, judged from a digested snapshot. */
#ifndef REPORT_ADVICE_H
#define REPORT_ADVICE_H

#include "report/snapshot.h"

void advice_add(struct snapshot *snapshot);

#endif
