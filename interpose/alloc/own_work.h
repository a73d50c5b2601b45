/* The streams to which a thread has submitted work since its last free that waited. */
#pragma once

#include "interpose/base/compiler.h"
#include "interpose/base/thread.h"

#include <cuda.h>
#include <stdatomic.h>

/* Set once two threads have begun on different streams. */
extern atomic_bool own_work_is_concurrent;

NOINLINE void own_work_add(CUstream stream);

static inline void own_work_note(CUstream stream)
{
    this_thread.submissions++;
    if (__builtin_expect(this_thread.streams[0] != stream, 0))
        own_work_add(stream);
}

static inline void own_work_clear(void)
{
    this_thread.streams[0] = NULL;
    this_thread.stream_count = 0;
}

/* For work on a stream that is not known. */
static inline void own_work_lose_track(void)
{
    this_thread.streams[0] = NULL;
    this_thread.stream_count = OWN_STREAMS + 1;
}

/* True if all of it is done, after waiting if may_wait. False also if that cannot be known, as
 * during a capture, or if the GPU has faulted. */
bool own_work_is_done(bool may_wait);

/* Before a stream is destroyed, by any thread. */
void own_work_end_stream(CUstream stream);
