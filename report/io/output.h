/* A file that is replaced whole or not at all. Signal-safe. */
#pragma once

#include "report/io/replace.h"
#include <limits.h>
#include <stdbool.h>

struct output {
    enum sharing sharing; /* the caller's to set */
    int descriptor;
    bool is_borrowed;          /* one of the program's standard streams */
    char path[PATH_MAX];       /* with links followed */
    char unfinished[PATH_MAX]; /* empty when writing in place, as for a pipe or a device */
};

/* path may also be "stdout" or "stderr". Both return 0 or an errno. */
int output_open(struct output *output, const char *path);

/* error is that of the writes. Unless it is 0, the old file stays. */
int output_close(struct output *output, int error);

/* Signal-safe, unlike strerror. */
const char *error_text(int error);
