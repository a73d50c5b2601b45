#include "scripts/replay/gpu.h"

#include "interpose/base/options.h"

static bool charge(struct gpu *gpu, uint64_t bytes)
{
    if (bytes > gpu->capacity - gpu->held_bytes ||
        !limit_allows(&gpu->limit, gpu->held_bytes, bytes))
        return false;
    gpu->held_bytes += bytes;
    if (gpu->held_bytes > gpu->peak_held_bytes)
        gpu->peak_held_bytes = gpu->held_bytes;
    return true;
}

static int acquire(void *self, struct slab *slab)
{
    struct gpu *gpu = self;
    if (!charge(gpu, slab->size))
        return POOL_NO_MEMORY;
    slab->base = gpu->next_address;
    gpu->next_address += round_up(slab->size, POOL_GRANULE);
    return POOL_OK;
}

static void release(void *self, const struct slab *slab)
{
    struct gpu *gpu = self;
    gpu->held_bytes -= slab->size;
}

void gpu_start(struct gpu *gpu, uint64_t capacity)
{
    uint64_t limit = policy_shape_device(&gpu->group, &options.pool, capacity);
    gpu->capacity = capacity;
    gpu->limit.bytes = options.mode == MODE_OFF ? NO_LIMIT : limit;
    gpu->next_address = POOL_GRANULE;
    gpu->group.directory = &gpu->directory;
    gpu->pool.group = &gpu->group;
    gpu->pool.backend = (struct pool_backend){acquire, release, gpu};
}

static bool make_room(struct pool *pool, uint64_t size)
{
    return pool_group_make_room(pool->group, size);
}

static bool trim(struct pool *pool, void *unused)
{
    (void)unused;
    return pool_group_trim(pool->group);
}

static int allocate_pooled(struct gpu *gpu, uint64_t size, struct range **range)
{
    static const struct pool_relief relief = {make_room, trim, NULL};
    if (!gpu->has_reserved)
        gpu->refused_initial_bytes =
            policy_reserve_initial(&gpu->pool, &options.pool, gpu->capacity);
    gpu->has_reserved = true;
    *range = pool_take(&gpu->pool, size, 0);
    return *range ? POOL_OK : policy_serve_miss(&gpu->pool, size, 0, &relief, range);
}

int gpu_allocate(struct gpu *gpu, uint64_t size, struct range **range)
{
    if (options.mode == MODE_POOL && size <= POOL_LARGEST_REQUEST) {
        int status = allocate_pooled(gpu, size, range);
        if (status != POOL_NO_MEMORY)
            return status;
    }
    /* The exact size may fit where a whole slab does not. */
    *range = NULL;
    if (!charge(gpu, size) && !(pool_group_trim(&gpu->group) && charge(gpu, size)))
        return POOL_NO_MEMORY;
    gpu->unpooled_allocations++;
    return POOL_OK;
}

void gpu_free(struct gpu *gpu, uint64_t size, struct range *range)
{
    if (!range) {
        gpu->held_bytes -= size;
        gpu->unpooled_frees++;
        return;
    }
    pool_free(range);
    if (pool_group_is_over(&gpu->group))
        pool_group_shed(&gpu->group);
}
