#include "pool/policy.h"

#include <assert.h>

/* Large enough that most programs grow a few times, and small beside any GPU. */
#define GROWTH_BYTES (64ULL << 20)

uint64_t size_in_bytes(struct size size, uint64_t capacity)
{
    return size.is_share ? (uint64_t)((unsigned __int128)capacity * size.amount / 1000000000)
                         : size.amount;
}

bool limit_reserve(struct limit *limit, uint64_t held, uint64_t bytes)
{
    bool is_allowed = limit_allows(limit, held, bytes);
    limit->reserved_bytes += is_allowed ? bytes : 0;
    return is_allowed;
}

void limit_unreserve(struct limit *limit, uint64_t bytes)
{
    assert(bytes <= limit->reserved_bytes || limit->bytes == NO_LIMIT);
    limit->reserved_bytes -= bytes;
}

uint64_t policy_shape_device(struct pool_group *group, const struct pool_settings *settings,
                             uint64_t capacity)
{
    uint64_t limit = size_in_bytes(settings->limit, capacity);
    group->max_idle = size_in_bytes(settings->max_idle, capacity);
    /* Under a limit, stranded memory and spare room in a new slab both come out of the limit. */
    group->max_shared = size_in_bytes(settings->max_shared, limit < capacity ? limit : capacity);
    if (settings->max_shared.amount && !group->max_shared)
        group->max_shared = 1;
    group->growth_bytes = limit < capacity || group->max_idle < GROWTH_BYTES ? 0 : GROWTH_BYTES;
    return limit;
}

void policy_shape_pinned(struct pool_group *group, const struct pool_settings *settings,
                         uint64_t host_memory)
{
    group->max_idle = size_in_bytes(settings->max_idle_pinned, host_memory);
    group->max_shared = settings->max_shared.amount ? group->max_idle : 0;
}

uint64_t policy_reserve_initial(struct pool *pool, const struct pool_settings *settings,
                                uint64_t capacity)
{
    uint64_t size = size_in_bytes(settings->initial_size, capacity);
    return size && size <= POOL_LARGEST_REQUEST && pool_reserve(pool, size) == POOL_OK ? 0 : size;
}

uint64_t policy_batch_bytes(enum policy_load load)
{
    return (load == LOAD_NONE ? 64 : 8) << 20;
}

bool policy_prefers_wait(enum policy_load load, uint64_t reserved_bytes, uint64_t peak_live_bytes)
{
    enum { ALWAYS_ALLOWED = 448 << 20, CONCURRENT_FACTOR = 8 };
    return load != LOAD_NONE && reserved_bytes > ALWAYS_ALLOWED &&
           reserved_bytes > (load == LOAD_CONCURRENT ? CONCURRENT_FACTOR * peak_live_bytes
                                                     : peak_live_bytes + peak_live_bytes / 4);
}

int policy_serve_miss(struct pool *pool, uint64_t size, uint64_t alignment,
                      const struct pool_relief *relief, struct range **block)
{
    for (bool may_help = true; may_help;) {
        int status = pool_grow(pool, size, alignment, block);
        if (status == POOL_NO_MEMORY && relief->make_room(pool, size))
            status = pool_grow(pool, size, alignment, block);
        if (status != POOL_NO_MEMORY)
            return status;
        may_help = relief->trim(pool, relief->self);
        if ((*block = pool_take(pool, size, alignment)))
            return POOL_OK;
    }
    return POOL_NO_MEMORY;
}
