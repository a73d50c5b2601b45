/* The paths that this process writes to. */
#pragma once

#include <limits.h>
#include <stdint.h>

/* Notes the time, the working directory and the standard streams, from the constructor. */
void paths_note_start(void);

/* Expands %p, %h and %r into path, and makes it absolute. "", "stdout" and "stderr" stay. */
void path_expand(const char *pattern, char path[PATH_MAX]);

/* What path_expand leaves of %n, for path_number to replace. That is signal-safe, and gives path.
 */
enum { PATH_NUMBER_MARK = 1 };
const char *path_number(const char *pattern, uint64_t number, char path[PATH_MAX]);

/* As path_expand, for a file to replace. If another process of this run has the path, ours gets the
 * pid added to its name. */
void path_claim(const char *pattern, char path[PATH_MAX]);

/* In a forked child, which must not keep its parent's claims alive. */
void paths_drop_claims(void);

const char *paths_host(void);

/* The rank under Open MPI, MPICH, Slurm or torchrun, or -1. */
int paths_rank(void);
