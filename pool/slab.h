/* A slab is one backend allocation. An interior address leads to its block by a walk over the
 * slab's ranges, or once such a walk has proved long, by a bitmap of where blocks start. */
#pragma once

#include "pool/range.h"

#include <stdbool.h>

enum slab_use {
    SLAB_IDLE,       /* one free range, cached whole */
    SLAB_SMALL,      /* shared by small blocks */
    SLAB_LARGE,      /* shared by large blocks */
    SLAB_WHOLE,      /* given to one block */
    SLAB_KEPT,       /* the initial slab: serves every size and is not trimmed */
    SLAB_TO_RELEASE, /* empty, and waiting to go back to the backend */
};

enum { SLAB_UNIT_BITS = 9 }; /* blocks start at multiples of this from the base */

struct start_map {
    uint64_t *summary; /* a bit for each non-zero word of starts */
    uint64_t starts[]; /* a bit for each unit */
};

struct slab {
    uint64_t base;
    uint64_t size;
    struct pool *pool;
    struct range *lowest;
    struct start_map *map; /* usually NULL; a malloc block */
    enum slab_use use;
    bool is_spent;   /* it goes back to the backend once it is empty */
    bool is_reserve; /* it is SLAB_KEPT, or was until it was queued for release */
    uint64_t live_blocks;
    uint64_t idle_since;                  /* 0 until pool_group_age has seen it idle */
    uint64_t used_bytes;                  /* from the base, as far as any block has ever reached */
    uint64_t strandable;                  /* its share of the group's stranding bound */
    struct slab *prev, *next;             /* in its pool */
    struct slab *prev_queue, *next_queue; /* in the group's idle or to_release queue */
    void *tag;                            /* the backend's own note */
};

static inline void slab_mark_start(struct slab *slab, uint64_t address)
{
    struct start_map *map = slab->map;
    if (!map)
        return;
    uint64_t unit = (address - slab->base) >> SLAB_UNIT_BITS;
    map->starts[unit / 64] |= 1ULL << unit % 64;
    map->summary[unit / 4096] |= 1ULL << unit / 64 % 64;
}

static inline void slab_clear_start(struct slab *slab, uint64_t address)
{
    struct start_map *map = slab->map;
    if (!map)
        return;
    uint64_t unit = (address - slab->base) >> SLAB_UNIT_BITS;
    if (!(map->starts[unit / 64] &= ~(1ULL << unit % 64)))
        map->summary[unit / 4096] &= ~(1ULL << unit / 64 % 64);
}

/* The highest start of a live block at or below address, or 0. */
uint64_t slab_start_below(struct slab *slab, uint64_t address);

/* The same, for a slab that has a map. */
uint64_t slab_mapped_start_below(const struct slab *slab, uint64_t address);
