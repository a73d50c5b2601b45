/* The pool's bookkeeping nodes. They live in host memory, because the memory that they describe
 * may not be readable. */
#ifndef POOL_RANGE_H
#define POOL_RANGE_H

#include <stdbool.h>
#include <stdint.h>

enum range_state {
    RANGE_FREE,
    RANGE_LIVE,
    RANGE_RETIRED /* freed, but never to be handed out again */
};

/* A run of bytes in one slab. A slab's ranges tile it, and no two free ones touch. */
struct range {
    uint64_t address;
    uint64_t size;
    enum range_state state; /* packed beside size, it would stall each load of that */
    bool is_exported;       /* only while live; see pool_retire */
    struct slab *slab;
    struct range *below, *above;
    struct range *prev_free, *next_free;
};

/* unit is a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

#endif
