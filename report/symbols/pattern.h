#pragma once

#include "report/symbols/symbols.h"

/* A substring match, with * for any text, and ^ and $ for the two ends. */
bool pattern_matches(const char *pattern, const char *text);

/* Against its function, file or module. */
bool pattern_matches_frame(const char *pattern, const struct frame *frame);
