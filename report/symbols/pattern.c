#include "report/symbols/pattern.h"

bool pattern_matches(const char *pattern, const char *text)
{
    bool anchored = *pattern == '^';
    pattern += anchored;
    const char *star = anchored ? NULL : pattern, *resume = text;
    while (*pattern) {
        bool wants_end = pattern[0] == '$' && !pattern[1];
        if (wants_end && !*text)
            return true;
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (!wants_end && *pattern == *text) {
            pattern++;
            text++;
        } else if (star && *resume) {
            pattern = star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return true;
}

bool pattern_matches_frame(const char *pattern, const struct frame *frame)
{
    const char *names[] = {frame->function, frame->short_name, frame->file,
                           frame->module ? frame->module->path : NULL};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i] && pattern_matches(pattern, names[i]))
            return true;
    return false;
}
