/* Whether the library has seen every driver call. */
#pragma once

#include <stdatomic.h>

extern const char *_Atomic coverage_first_gap;

/* NULL, or how calls have passed unseen. From then on nothing new is pooled, and no report says
 * "no leaks". */
static inline const char *coverage_gap(void)
{
    return atomic_load_explicit(&coverage_first_gap, memory_order_relaxed);
}

/* reason is static, and completes "not checked: ". The first one stays. Signal-safe. */
void coverage_note_gap(const char *reason);
