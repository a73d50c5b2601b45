/* The paths that this process writes to. */
#ifndef INTERPOSE_DESTINATIONS_H
#define INTERPOSE_DESTINATIONS_H

#include <limits.h>

/* Notes the time, the working directory and the standard streams, from the constructor. */
void destinations_note_start(void);

/* Expands %p, %h and %r into path, and makes it absolute. "", "stdout" and "stderr" stay. */
void destination_expand(const char *pattern, char path[PATH_MAX]);

/* The same, for a file to replace. If another process of this run has the path, ours gets the pid
 * added to its name. */
void destination_claim(const char *pattern, char path[PATH_MAX]);

/* In a forked child, which must not keep its parent's claims alive. */
void destinations_drop_claims(void);

const char *destination_host(void);

/* The rank under Open MPI, MPICH, Slurm or torchrun, or -1. */
int destination_rank(void);

#endif
