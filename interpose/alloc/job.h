/* CUDAPOOL_JOB_LIMIT: this process's part in one limit for a whole job. Hold no lock. */
#pragma once

#include "interpose/base/options.h"
#include "interpose/state/state.h"
#include "report/oom.h"

static inline bool job_is_limited(void)
{
    return options.job_limit.is_share || options.job_limit.amount != NO_LIMIT;
}

/* After device_reserve: whether the job has room for what is reserved. A stream-ordered request
 * gives its size, since the driver's pool may already hold that much. */
bool job_admit(int device, uint64_t stream_ordered_bytes);

/* A context's size is known only once it exists. It is refused only if the job is full, and
 * meanwhile a guess is reserved. Pass *reserved on once the context has been measured. */
bool job_admit_context(int device, uint64_t *reserved);
void job_end_context(int device, uint64_t reserved);

/* Brings this process's shares in line with what it holds. Unless is_exact, one that is a little
 * too large stays, which spares a loop the system calls. */
void job_settle(bool is_exact);

/* What the job's other processes hold on a GPU. largest may be NULL. */
uint64_t job_others(const CUuuid *uuid, struct neighbours *largest);

/* All that this process holds there. */
LOCKED uint64_t job_own_bytes(int device);
