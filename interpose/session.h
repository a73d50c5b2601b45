/* The library's life in one process. It starts in steps, so that it stays silent where CUDA is
 * never used, and so that a process that has only looked at the driver can still fork workers.
 * Each step runs once, from any thread, with no lock held. */
#ifndef INTERPOSE_SESSION_H
#define INTERPOSE_SESSION_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Reads the options. */
void session_read_options(void);

/* Also binds the driver. See driver_bind. */
bool session_prepare(const void *found, bool may_load);

/* At the first context or allocation: claims the output files and installs the handlers. */
void session_begin_now(void);

extern atomic_bool session_has_begun;

/* Set in a child that was forked after the session began. CUDA is unusable there and our locks may
 * be held, so every call goes straight to the driver and there is no report. */
extern bool session_is_forked;

/* Set once exit has reached the handlers that the CUDA runtime registered. */
extern atomic_bool session_is_exiting;

extern uint64_t session_start_ms;

static inline void session_begin(void)
{
    if (!atomic_load_explicit(&session_has_begun, memory_order_acquire))
        session_begin_now();
}

static inline uint64_t session_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000 - session_start_ms;
}

#endif
