#include "report/symbols/suppressions.h"

#include "report/io/lines.h"
#include "report/io/strings.h"
#include "report/symbols/pattern.h"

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

const char *suppressions_match(const struct suppression *list,
                               const struct resolved_stack *resolved)
{
    for (; list; list = list->next) {
        if (!strcmp(list->pattern, "*"))
            return list->pattern;
        for (unsigned i = 0; i < resolved->count; i++)
            if (pattern_matches_frame(list->pattern, resolved->frames[i]))
                return list->pattern;
    }
    return NULL;
}

const char *suppressions_match_call(const struct suppression *list, enum kind kind)
{
    static const char *const calls[KIND_COUNT] = {
        [KIND_DEVICE] = "cudaMalloc cudaMallocPitch cudaMalloc3D cuMemAlloc cuMemAllocPitch",
        [KIND_MANAGED] = "cudaMallocManaged cuMemAllocManaged",
        [KIND_PINNED] = ("cudaMallocHost cudaHostAlloc cudaHostRegister cuMemAllocHost "
                         "cuMemHostAlloc cuMemHostRegister"),
        [KIND_ASYNC] =
            "cudaMallocAsync cudaMallocFromPoolAsync cuMemAllocAsync cuMemAllocFromPoolAsync",
        [KIND_VMM] = "cuMemCreate",
        [KIND_ARRAY] = "cudaMallocArray cudaMalloc3DArray cuArrayCreate cuArray3DCreate",
        [KIND_STREAM] = "cudaStreamCreate cuStreamCreate",
        [KIND_EVENT] = "cudaEventCreate cuEventCreate"};
    for (; list && calls[kind]; list = list->next) {
        const char *name = list->pattern + (*list->pattern == '^');
        size_t length = strcspn(name, "_$*");
        for (const char *call = calls[kind]; *call;
             call += strcspn(call, " "), call += *call == ' ')
            if (length == strcspn(call, " ") && !strncmp(call, name, length) &&
                (name[length] != '_' || starts_with(name + length, "_v2")))
                return list->pattern;
    }
    return NULL;
}
