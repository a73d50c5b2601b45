#include "scripts/replay/gpu.h"

#include "interpose/options.h"

static bool charge(struct gpu *gpu, uint64_t bytes)
{
    uint64_t most = gpu->limit < gpu->capacity ? gpu->limit : gpu->capacity;
    if (bytes > most - gpu->held_bytes)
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
    uint64_t limit = options_shape_group(&gpu->group, capacity);
    gpu->capacity = capacity;
    gpu->limit = options.mode == MODE_OFF ? NO_LIMIT : limit;
    gpu->next_address = POOL_GRANULE;
    gpu->group.directory = &gpu->directory;
    gpu->pool.group = &gpu->group;
    gpu->pool.backend = (struct pool_backend){acquire, release, gpu};
}

static void reserve_initial_slab(struct gpu *gpu)
{
    uint64_t size = size_in_bytes(options.initial_size, gpu->capacity);
    gpu->has_reserved = true;
    if (size && (size > POOL_LARGEST_REQUEST || pool_reserve(&gpu->pool, size) != POOL_OK))
        gpu->refused_initial_bytes = size;
}

static int allocate_pooled(struct gpu *gpu, uint64_t size, struct range **range)
{
    if (!gpu->has_reserved)
        reserve_initial_slab(gpu);
    *range = pool_take(&gpu->pool, size, 0);
    if (*range)
        return POOL_OK;
    int status = pool_grow(&gpu->pool, size, 0, range);
    if (status == POOL_NO_MEMORY && pool_group_make_room(&gpu->group, size))
        status = pool_grow(&gpu->pool, size, 0, range);
    if (status == POOL_NO_MEMORY && pool_group_trim(&gpu->group))
        status = pool_grow(&gpu->pool, size, 0, range);
    return status;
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
