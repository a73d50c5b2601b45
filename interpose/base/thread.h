/* What the library keeps for each thread. It is small, so that a late dlopen can still find room
 * for it in the static TLS block. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { CHECKED_SPANS = 6, OWN_STREAMS = 4 };

struct thread {
    const struct call *forwarding; /* the call that another interposer now has from us */
    const struct scope *scope;
    uint64_t serial;       /* see stream_identity */
    int id;                /* 0 until thread_id is called */
    unsigned hook_entries; /* allocation and release hooks entered */
    /* Above 0 inside a driver call that others wait for; a callback from it must not wait too. */
    unsigned blocking_calls;
    bool in_observer, in_report, has_primary_turn, is_background;
    volatile bool holds_lock; /* or is about to */
    bool notes_arrays;        /* CuPy's hook is installed */
    uint8_t last_failure;     /* see alloc/failure.c */
    uint8_t next_span;
    unsigned nvtx_ranges; /* open on this thread */
    /* See alloc/own_work.h. */
    void *streams[OWN_STREAMS];
    uint8_t stream_count;
    bool has_submitted;
    uint64_t submissions, work_seen;
    uint64_t span_epoch;
    struct span {
        uint64_t low, high;
    } spans[CHECKED_SPANS];
};

extern __thread struct thread this_thread;

static inline int thread_id(void)
{
    /* glibc has gettid only from 2.30. */
    if (!this_thread.id)
        this_thread.id = (int)syscall(SYS_gettid);
    return this_thread.id;
}

/* Starts a detached thread with every signal blocked. */
bool thread_start(void *(*run)(void *));

/* Unlike usleep, this is no cancellation point. */
static inline void thread_nap(long microseconds)
{
    struct timespec time = {microseconds / 1000000, microseconds % 1000000 * 1000};
    syscall(SYS_nanosleep, &time, NULL);
}
