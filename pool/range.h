/* The pool's bookkeeping nodes. They live in host memory, because the memory that they describe
 * may not be readable. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum range_state {
    RANGE_FREE,
    RANGE_LIVE,
    RANGE_QUARANTINED /* freed, but never to be handed out again */
};

/* A run of bytes in one slab. A slab's ranges tile it, and no two free ones touch. */
struct range {
    uint64_t address;
    uint64_t size;
    enum range_state state; /* packed beside size, it would stall each load of that */
    bool is_exported;       /* only while live; see pool_quarantine */
    struct slab *slab;
    struct range *below, *above;
    struct range *prev_free, *next_free;
};

/* unit is a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}
