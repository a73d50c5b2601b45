/* The one guard on every way into the library: the hooks, the runtime calls and the API. */
#pragma once

#include "interpose/base/coverage.h"
#include "interpose/base/process.h"
#include "interpose/base/watch.h"
#include "interpose/state/state.h"
#include "report/trace.h"

#include <errno.h>

/* Our lock may never come free: in a forked child, or in a signal handler that has interrupted
 * this thread inside it and now calls exit, say. */
static inline bool entry_is_barred(void)
{
    return __builtin_expect(process_is_forked || this_thread.holds_lock, 0);
}

/* What a free returns when entry is barred. The driver must not get its address, by which it could
 * free a whole slab. */
static inline CUresult entry_skip_free(void)
{
    if (process_is_forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    coverage_note_gap("a signal handler freed memory while it had interrupted the library");
    return CUDA_SUCCESS;
}

static inline void entry_leave(const int *saved_errno)
{
    if (__builtin_expect(state.is_tracing, 0))
        trace_drain();
    watch_check(WATCH_ACTIVITY | WATCH_RECORD | WATCH_JOB);
    errno = *saved_errno;
}

/* Returns fallback from the calling function if entry is barred. Otherwise the function's end
 * writes what it has traced, checks the watches and restores errno. */
#define ENTRY_GUARD(fallback) \
    if (entry_is_barred())    \
        return fallback;      \
    __attribute__((cleanup(entry_leave), unused)) const int entry_errno = errno
