/* The driver loads a kernel's code, and grows the stacks and the heap for it, when it is first
 * used. So the first call with each handle is measured. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { FIRST_USE_BITS = 14 };

/* The handles that have been met. It may forget some, which costs only a measurement. */
extern _Atomic uint64_t first_uses[1 << FIRST_USE_BITS];

static inline unsigned first_use_slot(uint64_t key)
{
    return (unsigned)(key * 0x9e3779b97f4a7c15 >> (64 - FIRST_USE_BITS));
}

/* As a rule, true after the handle's first launch. */
static inline bool launch_is_known(uint64_t handle)
{
    return atomic_load_explicit(&first_uses[first_use_slot(handle)], memory_order_relaxed) ==
           handle;
}

/* Handles are about to be freed, and may come back as others'. */
void first_uses_forget(void);
