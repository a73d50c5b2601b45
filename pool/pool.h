/* A coalescing pool of address ranges on slabs from an injected backend. It knows no CUDA.
 *
 * Pools that draw on the same memory form a group, which holds their caps and figures.
 * Nothing here locks: the caller holds one lock over all groups that share a directory. A backend
 * call may drop that lock and take it again; the pool keeps no stale state across one. */
#pragma once

#include "pool/directory.h"
#include "pool/range_index.h"

/* The driver's own layout: small blocks are packed into granules, large ones take whole ones. */
#define POOL_ALIGNMENT 512ULL
#define POOL_LARGEST_SMALL (1ULL << 20)
#define POOL_GRANULE (2ULL << 20)
#define POOL_LARGEST_REQUEST (1ULL << 48)

/* Any other status is a backend's own, passed through. */
enum { POOL_OK = 0, POOL_NO_MEMORY = -1, POOL_NO_HOST_MEMORY = -2 };

struct pool_backend {
    /* Sets slab->base for slab->size bytes, aligned as the layout above says. */
    int (*acquire)(void *self, struct slab *slab);
    void (*release)(void *self, const struct slab *slab);
    void *self;
};

struct pool_stats {
    uint64_t requests, hits;
    uint64_t reuses;       /* hits on memory that an earlier block had */
    uint64_t mapping_hits; /* hits for which the driver would have had to map memory */
    uint64_t hit_bytes;
    uint64_t acquired, released;
    uint64_t reserved_bytes, peak_reserved_bytes;
    uint64_t idle_bytes, strandable_bytes;
    uint64_t missed_after_shed; /* misses for memory that max_idle had sent back */
    uint64_t refused_to_share;  /* fitting idle slabs passed over because of max_shared */
};

struct pool_group {
    uint64_t max_idle;
    uint64_t max_shared;   /* 0: one slab for each block, small ones too */
    uint64_t growth_bytes; /* the size that early slabs are given, for later requests to share; 0:
                              none */
    struct directory *directory;
    struct pool_stats stats;
    struct slab *idle; /* longest idle first */
    struct slab *to_release;
    uint64_t shed_bytes;         /* released because of max_idle, and not yet acquired again */
    uint64_t full_bytes;         /* more than the backend could give, when it last ran out; or 0 */
    uint64_t lost_reserve_bytes; /* of a spent reserve, which pool_grow replaces */
    struct range *spare_nodes;
    unsigned spare_count;
};

struct pool {
    struct pool_group *group;
    struct pool_backend backend;
    struct slab *slabs;
    bool starts_small;      /* one of many: it at most doubles, whatever the group's growth */
    bool has_spent_reserve; /* which takes large blocks only when the backend is full */
    uint64_t growth_cap;    /* on the spare room of a new slab, or 0 */
    unsigned growing;       /* calls of pool_grow that are in the backend */
    struct range_index small, large, kept, idle;
};

/* ---- Blocks: constant time, no backend call (pool.c) ---- */

/* size is 1 to POOL_LARGEST_REQUEST. alignment is 0, or a power of two up to POOL_GRANULE.
 * Returns NULL when nothing that the pool holds may serve the request. */
struct range *pool_take(struct pool *pool, uint64_t size, uint64_t alignment);

/* Call pool_group_shed afterwards if pool_group_is_over says so. */
void pool_free(struct range *block);

/* Frees a block that something may still use. Its bytes are not handed out again, and its slab goes
 * back once empty. They count against max_shared, and the reserve stays while they fit in that.
 *
 * A small block marked is_exported is the exception: its bytes are reused at once. So are those of
 * the driver's own, which share a granule that an importer maps whole. */
void pool_quarantine(struct range *block);

/* Moving an idle slab between pools of one group takes two steps, so that the caller can order
 * the move in between. pool_withdraw gives the slab as one live block, or NULL. */
struct range *pool_withdraw(struct pool *pool, uint64_t size, uint64_t alignment);
void pool_deposit(struct pool *pool, struct range *withdrawn);

/* Starts to load what freeing the block will touch. */
static inline void pool_prefetch(const struct range *block)
{
    __builtin_prefetch(block->slab, 1);
    __builtin_prefetch(block->below, 1);
    __builtin_prefetch(block->above, 1);
}

/* ---- Slabs: these call the backend (grow.c) ---- */

/* Serves a request from a new slab. It never trims: on POOL_NO_MEMORY the caller decides. */
int pool_grow(struct pool *pool, uint64_t size, uint64_t alignment, struct range **block);

/* Adds a slab that serves every size and stays outside the group's caps. */
int pool_reserve(struct pool *pool, uint64_t size);

static inline bool pool_group_is_over(const struct pool_group *group)
{
    return group->to_release || group->stats.idle_bytes > group->max_idle;
}

/* Release idle slabs: down to the cap, or all of them. Both return the bytes released. */
uint64_t pool_group_shed(struct pool_group *group);
uint64_t pool_group_trim(struct pool_group *group);

/* A free reads no clock. Instead this dates the slabs that have become idle since its last call,
 * with a time above 0, and returns the date of the longest idle one, or 0 if there is none. */
uint64_t pool_group_age(struct pool_group *group, uint64_t now);

/* Releases the slabs that have been idle since then, or longer. Returns the bytes. */
uint64_t pool_group_expire(struct pool_group *group, uint64_t since);

/* Releases just enough idle slabs for a request of size, so that a pool near its limit keeps the
 * rest. The newest go first: in a loop, they are the last to be wanted again. */
uint64_t pool_group_make_room(struct pool_group *group, uint64_t size);

/* The bytes that a trim would release. */
uint64_t pool_group_releasable(const struct pool_group *group);

/* What no trim can release, though no block is in it. Linear. */
struct pool_stranding {
    uint64_t bytes;
    uint64_t quarantined_bytes; /* a part of those */
};
struct pool_stranding pool_group_stranding(const struct pool_group *group);

/* The free bytes in the slab that pool_reserve added. Linear. */
uint64_t pool_reserve_left(const struct pool *pool);

/* Drops every slab and block without a backend call, for memory that is already gone. Returns the
 * bytes dropped. The pool can be used again. */
uint64_t pool_forget(struct pool *pool);

/* ---- Validation (check.c) ---- */

/* Checks every slab, range, index and figure of a group. Returns NULL, or what is wrong. */
const char *pool_group_check(const struct pool_group *group);
