/* Finding a program's own allocation wrappers: the frames that nearly every stack starts with. */
#pragma once

#include "report/symbols/frames.h"

/* Folds them, in stacks of one kind of memory. */
void wrappers_fold(const struct resolved_stack *const *stacks, unsigned count);
