/* The fields of one CSV line. */
#ifndef REPLAY_FIELDS_H
#define REPLAY_FIELDS_H

#include "report/lines.h"

enum { MOST_FIELDS = 64 };

struct fields {
    unsigned count;
    unsigned filled;                 /* up to and including the last field that is not empty */
    const char *values[MOST_FIELDS]; /* trimmed and unquoted; they point into storage */
    char storage[sizeof((struct lines){0}.text)];
};

/* line comes from lines_next. Returns NULL, or what is wrong with it. */
const char *fields_split(struct fields *fields, const char *line, char separator);

#endif
