/* The choices that the library and the replay tool share: caps from the user's settings, the
 * limit's arithmetic, and what to try when a pool misses. */
#pragma once

#include "pool/pool.h"

/* A number of bytes, or a share of some capacity. */
struct size {
    uint64_t amount; /* bytes, or billionths */
    bool is_share;
};

uint64_t size_in_bytes(struct size size, uint64_t capacity);

struct pool_settings {
    struct size limit, initial_size, max_idle, max_shared, max_idle_pinned;
};

#define NO_LIMIT UINT64_MAX

/* held, below, is all that the device's slabs and unpooled blocks take. */
struct limit {
    uint64_t bytes;
    uint64_t reserved_bytes; /* for backend calls in progress */
};

static inline uint64_t limit_left(const struct limit *limit, uint64_t held)
{
    return limit->bytes > held ? limit->bytes - held : 0;
}

static inline bool limit_allows(const struct limit *limit, uint64_t held, uint64_t bytes)
{
    return limit->bytes == NO_LIMIT || bytes <= limit_left(limit, held + limit->reserved_bytes);
}

/* Sets bytes aside for a backend call, if the limit allows. Unreserve them when it returns. */
bool limit_reserve(struct limit *limit, uint64_t held, uint64_t bytes);
void limit_unreserve(struct limit *limit, uint64_t bytes);

/* These set a group's caps. The first returns the device's limit. */
uint64_t policy_shape_device(struct pool_group *group, const struct pool_settings *settings,
                             uint64_t capacity);
void policy_shape_pinned(struct pool_group *group, const struct pool_settings *settings,
                         uint64_t host_memory);

/* Adds the initial slab, if the settings ask for one. Returns its size if it does not fit, or 0. */
uint64_t policy_reserve_initial(struct pool *pool, const struct pool_settings *settings,
                                uint64_t capacity);

/* What the program has given the GPU to do lately. */
enum policy_load { LOAD_NONE, LOAD_ONE_STREAM, LOAD_CONCURRENT };

/* Freed blocks rest until the GPU has passed an event. This is how many bytes share one. Blocks
 * that come back late scatter the live ones, so a busy GPU gets more events. */
uint64_t policy_batch_bytes(enum policy_load load);

/* Whether to wait for resting blocks in place of growing to reserved_bytes. */
bool policy_prefers_wait(enum policy_load load, uint64_t reserved_bytes, uint64_t peak_live_bytes);

/* How the caller gets memory back. Both may drop the lock, as a backend call may. */
struct pool_relief {
    bool (*make_room)(struct pool *pool, uint64_t size); /* true if it released anything */
    bool (*trim)(struct pool *pool, void *self);         /* true if another try may succeed */
    void *self;
};

/* After pool_take has missed: grows, then makes just enough room, then trims. Returns a status. */
int policy_serve_miss(struct pool *pool, uint64_t size, uint64_t alignment,
                      const struct pool_relief *relief, struct range **block);
