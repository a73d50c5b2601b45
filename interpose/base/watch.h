/* Ways for the rest of the library to hear of the program's calls. With none set, a call pays one
 * load for all of them. */
#pragma once

#include "interpose/base/compiler.h"

#include <stdatomic.h>

enum {
    WATCH_ACTIVITY = 1, /* the next call clears it */
    WATCH_SLEEP = 2,    /* that call also wakes the background thread */
    WATCH_GATE = 4,     /* no work may be submitted; see alloc/quiet.h */
    WATCH_RECORD = 8,   /* the saved state is exact; see session/record.h */
    WATCH_JOB = 16,     /* every call may have changed the share of a job's limit */
};

extern atomic_uint watches;

/* Gets the watches that a call has met. Set it before any watch. */
extern void (*_Atomic watch_handler)(unsigned met);

NOINLINE void watch_notify(unsigned met);

static inline void watch_check(unsigned wanted)
{
    unsigned met = atomic_load_explicit(&watches, memory_order_relaxed) & wanted;
    if (__builtin_expect(met, 0))
        watch_notify(met);
}
