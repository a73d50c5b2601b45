/* What the pool's own files share. */
#pragma once

#include "pool/pool.h"

#include <stdlib.h>

enum { POOL_SPARE_NODES = 32 };

/* A request in the pool's layout. */
struct fit {
    uint64_t size;
    uint64_t alignment;
    bool small;
};

static inline struct fit pool_fit(const struct pool_group *group, uint64_t size, uint64_t alignment)
{
    /* An unshared small slab is aligned to 512 and no further. */
    bool can_align = alignment <= POOL_ALIGNMENT || group->max_shared > 0;
    if (size > POOL_LARGEST_SMALL || alignment > POOL_LARGEST_SMALL || !can_align)
        return (struct fit){round_up(size, POOL_GRANULE), POOL_GRANULE, false};
    return (struct fit){round_up(size, POOL_ALIGNMENT),
                        alignment > POOL_ALIGNMENT ? alignment : POOL_ALIGNMENT, true};
}

/* The size of the smallest slab that can serve the request. */
static inline uint64_t pool_least_slab(const struct pool_group *group, struct fit fit)
{
    return fit.small && group->max_shared > 0 ? POOL_GRANULE : fit.size;
}

/* Close to where the backend ran out, what a block frees must be able to go back to it. */
static inline bool pool_is_nearly_full(const struct pool_group *group)
{
    uint64_t in_use = group->stats.reserved_bytes - group->stats.idle_bytes;
    return group->full_bytes && (group->full_bytes - in_use) / 2 < group->max_shared;
}

static inline uint64_t pool_sharing_left(const struct pool_group *group)
{
    return pool_is_nearly_full(group) ? 0 : group->max_shared - group->stats.strandable_bytes;
}

static inline void pool_recycle_node(struct pool_group *group, struct range *node)
{
    if (group->spare_count >= POOL_SPARE_NODES) {
        free(node);
        return;
    }
    node->next_free = group->spare_nodes;
    group->spare_nodes = node;
    group->spare_count++;
}

/* The index that holds the slab's free ranges, or NULL if they are in none. */
struct range_index *pool_index_of(const struct slab *slab);

/* Serves the request from a free range of one of the pool's indexes, or gives NULL. */
struct range *pool_take_from(struct pool *pool, struct range_index *index, struct fit fit);

/* Puts an empty slab, with its one free range, in the idle cache, or takes it out. */
void pool_cache_slab(struct slab *slab);
void pool_uncache_slab(struct slab *slab);

/* Serves the request from an idle slab. NULL if the stranding bound or host memory forbids it. */
struct range *pool_open_slab(struct slab *slab, struct fit fit);
