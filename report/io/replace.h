/* Putting a finished file in its place, unless another process of this run has put its own there.
 * That process may be on another host, so only the file system is asked. Signal-safe. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Files from before this moment are of earlier runs. */
void replace_note_start(void);

/* True if the file is another process's, from this run. */
bool replace_must_spare(const struct stat *file);

/* report.json becomes report.4121.json, and from the second attempt report.4121-2.json. */
void replace_add_pid(char path[PATH_MAX], unsigned attempt);

enum sharing {
    SHARING_SPARES,   /* if the path is another process's, a name beside it is used */
    SHARING_REPLACES, /* the program has asked for this very path */
    SHARING_PRIVATE   /* nothing else writes to it */
};

/* Returns 0 or an errno. */
int replace_file(const char *finished, const char *path, enum sharing sharing);
