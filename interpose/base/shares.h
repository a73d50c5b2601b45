/* What each process of a job holds on a GPU.
 *
 * A share is a lock on a range of an empty file, as long as the share is large. So the kernel keeps
 * the only record, drops it when the process dies, and nobody ever waits for a lock. A process
 * takes its share first and adds up the others' afterwards, so of two that race, one sees both.
 *
 * Callers take turns. If the file cannot be used, a warning says so and each process is alone. */
#pragma once

#include "report/oom.h"

struct share {
    uint64_t key; /* of the job and the GPU */
    uint64_t bytes;
    uint64_t start;   /* of its lock */
    unsigned opening; /* of the file, under which it was taken */
};

uint64_t shares_key(const char *job, const char uuid[16]);

/* Rounds up to a MiB. */
void share_set(struct share *share, uint64_t bytes);

/* The sum of the other processes' shares. largest may be NULL. */
uint64_t shares_of_others(uint64_t key, struct neighbours *largest);
