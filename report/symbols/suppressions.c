#include "report/symbols/suppressions.h"

#include "report/io/lines.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A file with this many bad lines is some other kind of file. */
enum { MAX_BAD_LINES = 100 };

static char *pattern_of(char *line)
{
    char *colon = strchr(line, ':');
    if (!colon)
        return NULL;
    *colon = '\0';
    char *pattern = trim_quoted(colon + 1);
    return !strcasecmp(trim(line), "leak") && *pattern ? pattern : NULL;
}

struct suppression *suppressions_read(FILE *file, suppression_complaint *complain, void *self)
{
    struct suppression *list = NULL, **end = &list;
    struct lines lines = {.file = file};
    unsigned bad = 0;
    for (char *line; bad < MAX_BAD_LINES && (line = lines_next(&lines));) {
        if (!lines.problem && (!*line || *line == '#'))
            continue;
        const char *pattern = lines.problem ? NULL : pattern_of(trim_quoted(line));
        size_t size = pattern ? strlen(pattern) + 1 : 0;
        *end = pattern ? calloc(1, sizeof **end + size) : NULL;
        if (*end) {
            memcpy((*end)->pattern, pattern, size);
            end = &(*end)->next;
            continue;
        }
        const char *problem = pattern ? "host memory ran out" : "expected leak:PATTERN";
        complain(self, lines.number, lines.problem ? lines.problem : problem);
        bad++;
    }
    return list;
}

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

static bool frame_matches(const char *pattern, const struct frame *frame)
{
    const char *names[] = {frame->function, frame->short_name, frame->file,
                           frame->module ? frame->module->path : NULL};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i] && pattern_matches(pattern, names[i]))
            return true;
    return false;
}

const char *suppressions_match(const struct suppression *list,
                               const struct resolved_stack *resolved)
{
    for (; list; list = list->next) {
        if (!strcmp(list->pattern, "*"))
            return list->pattern;
        for (unsigned i = 0; i < resolved->count; i++)
            if (frame_matches(list->pattern, resolved->frames[i]))
                return list->pattern;
    }
    return NULL;
}
