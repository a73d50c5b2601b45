/* The fields of one CSV line. */
#pragma once

#include "report/io/lines.h"

enum { MAX_FIELDS = 64 };

struct fields {
    unsigned count;
    unsigned filled;                /* up to and including the last field that is not empty */
    const char *values[MAX_FIELDS]; /* trimmed and unquoted; they point into storage */
    char storage[sizeof((struct lines){0}.text)];
};

/* line comes from lines_next. Returns NULL, or what is wrong with it. */
const char *fields_split(struct fields *fields, const char *line, char separator);
