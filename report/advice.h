/* What the user could change, judged from a digested snapshot. */
#pragma once

#include "report/snapshot.h"

void advice_add(struct snapshot *snapshot);
