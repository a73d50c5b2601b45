/* Where the process is in its life. session/ sets these. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Set at the first context or allocation. */
extern atomic_bool process_is_tracked;

/* Set in a child that was forked after the session began. CUDA is unusable there and our locks may
 * be held, so every call goes straight to the driver and there is no report. */
extern bool process_is_forked;

/* Set once exit has reached the handlers that the CUDA runtime registered. */
extern atomic_bool process_is_exiting;

/* Set once something has looked functions up as the CUDA runtime does. */
extern atomic_bool process_has_runtime;

extern uint64_t process_start_ms;

static inline uint64_t process_time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000 - process_start_ms;
}

static inline uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
