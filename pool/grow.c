/* Getting slabs from the backend and giving them back. */
#include "pool/internal.h"

#include <string.h>
#include <utlist.h>

/* New slabs grow with the pool, up to this many times growth_bytes. With these figures the unused
 * end of the newest slab is at most a quarter of the pool, plus growth_bytes. */
enum { GROWTH_DIVISOR = 3, MAX_GROWTH = 4 };

static void free_slab(struct pool_group *group, struct slab *slab)
{
    for (struct range *range = slab->lowest, *above; range; range = above) {
        above = range->above;
        pool_recycle_node(group, range);
    }
    free(slab->map);
    free(slab);
}

/* On success the slab is in the pool, with one free range that is in no index. */
static int add_slab(struct pool *pool, uint64_t size, struct slab **added)
{
    struct pool_group *group = pool->group;
    struct slab *slab = malloc(sizeof *slab);
    struct range *range = malloc(sizeof *range);
    int status = POOL_NO_HOST_MEMORY;
    if (slab && range) {
        *slab = (struct slab){.size = size};
        status = pool->backend.acquire(pool->backend.self, slab);
    }
    if (status == POOL_OK && !directory_add(group->directory, slab)) {
        pool->backend.release(pool->backend.self, slab);
        status = POOL_NO_HOST_MEMORY;
    }
    if (status != POOL_OK) {
        free(range);
        free(slab);
        return status;
    }
    *range = (struct range){.address = slab->base, .size = size, .slab = slab};
    slab->lowest = range;
    slab->pool = pool;
    DL_APPEND(pool->slabs, slab);
    group->stats.acquired++;
    group->stats.reserved_bytes += size;
    if (group->stats.reserved_bytes > group->stats.peak_reserved_bytes)
        group->stats.peak_reserved_bytes = group->stats.reserved_bytes;
    if (group->stats.reserved_bytes >= group->full_bytes)
        group->full_bytes = 0;
    *added = slab;
    return POOL_OK;
}

static uint64_t own_bytes_up_to(const struct pool *pool, uint64_t most)
{
    uint64_t bytes = 0;
    for (const struct slab *slab = pool->slabs; slab && bytes < most; slab = slab->next)
        bytes += slab->size;
    return bytes < most ? bytes : most;
}

/* Room for further blocks of this size and no odd tail, within the stranding bound. */
static uint64_t generous_slab(const struct pool *pool, struct fit fit)
{
    const struct pool_group *group = pool->group;
    /* Threads that miss together need room to spare only once. */
    if (fit.small || pool->growing)
        return pool_least_slab(group, fit);
    uint64_t left = pool_sharing_left(group), most = group->stats.reserved_bytes / GROWTH_DIVISOR;
    if (most < group->growth_bytes)
        most = group->growth_bytes;
    if (most > MAX_GROWTH * group->growth_bytes)
        most = MAX_GROWTH * group->growth_bytes;
    if (most > left)
        most = left;
    if (pool->growth_cap && most > pool->growth_cap)
        most = pool->growth_cap;
    if (pool->starts_small)
        most = own_bytes_up_to(pool, most);
    return most <= fit.size ? fit.size : most - most % fit.size;
}

static int grow_by(struct pool *pool, uint64_t slab_size, struct fit fit, struct range **block)
{
    struct slab *slab;
    int status = add_slab(pool, slab_size, &slab);
    if (status != POOL_OK)
        return status;
    pool_cache_slab(slab);
    *block = pool_open_slab(slab, fit);
    return *block ? POOL_OK : POOL_NO_HOST_MEMORY;
}

static int take_from_new_slab(struct pool *pool, struct fit fit, struct range **block)
{
    struct pool_group *group = pool->group;
    uint64_t least = pool_least_slab(group, fit), generous = generous_slab(pool, fit);
    pool->growing++;
    int status = grow_by(pool, generous, fit, block);
    /* A generous slab also fails if another thread used up the stranding bound meanwhile. */
    if (status < 0 && generous > least)
        status = grow_by(pool, least, fit, block);
    pool->growing--;
    if (status == POOL_NO_MEMORY && !pool_group_releasable(group))
        group->full_bytes = group->stats.reserved_bytes + least;
    if (status != POOL_OK)
        return status;
    uint64_t added = (*block)->slab->size;
    group->stats.missed_after_shed += group->shed_bytes > 0;
    group->shed_bytes -= added < group->shed_bytes ? added : group->shed_bytes;
    return POOL_OK;
}

/* If there is no room for it yet, the next miss tries again. */
static bool replace_reserve(struct pool *pool)
{
    struct pool_group *group = pool->group;
    uint64_t size = group->lost_reserve_bytes;
    if (!size || pool->starts_small)
        return false;
    group->lost_reserve_bytes = 0;
    if (pool_reserve(pool, size) == POOL_OK)
        return true;
    group->lost_reserve_bytes = size;
    return false;
}

__attribute__((noinline)) int pool_grow(struct pool *pool, uint64_t size, uint64_t alignment,
                                        struct range **block)
{
    struct fit fit = pool_fit(pool->group, size, alignment);
    *block = replace_reserve(pool) ? pool_take_from(pool, &pool->kept, fit) : NULL;
    int status = *block ? POOL_OK : take_from_new_slab(pool, fit, block);
    if (status == POOL_NO_MEMORY && (*block = pool_take_from(pool, &pool->kept, fit)))
        status = POOL_OK;
    pool->group->stats.requests += status == POOL_OK;
    return status;
}

int pool_reserve(struct pool *pool, uint64_t size)
{
    struct slab *slab;
    int status = add_slab(pool, round_up(size, POOL_ALIGNMENT), &slab);
    if (status == POOL_OK) {
        slab->use = SLAB_KEPT;
        slab->is_reserve = true;
        range_index_insert(&pool->kept, slab->lowest);
    }
    return status;
}

/* The slab's free ranges may stay in their index only if the caller clears it. */
static void unlink_slab(struct slab *slab)
{
    struct pool_group *group = slab->pool->group;
    if (slab->use == SLAB_IDLE)
        pool_uncache_slab(slab);
    if (slab->use == SLAB_TO_RELEASE)
        DL_DELETE2(group->to_release, slab, prev_queue, next_queue);
    if (slab->use == SLAB_TO_RELEASE && slab->is_reserve)
        group->lost_reserve_bytes = slab->size;
    DL_DELETE(slab->pool->slabs, slab);
    directory_remove(group->directory, slab);
    group->stats.reserved_bytes -= slab->size;
    group->stats.strandable_bytes -= slab->strandable;
}

static uint64_t release_slab(struct slab *slab)
{
    struct pool *pool = slab->pool;
    uint64_t size = slab->size;
    unlink_slab(slab);
    pool->group->stats.released++;
    pool->backend.release(pool->backend.self, slab);
    free_slab(pool->group, slab);
    return size;
}

static uint64_t release_queued(struct pool_group *group)
{
    uint64_t bytes = 0;
    while (group->to_release)
        bytes += release_slab(group->to_release); // NOLINT(clang-analyzer-unix.Malloc): it unlinks
    return bytes;
}

uint64_t pool_group_shed(struct pool_group *group)
{
    uint64_t bytes = release_queued(group);
    while (group->stats.idle_bytes > group->max_idle) {
        group->shed_bytes += group->idle->size;
        bytes += release_slab(group->idle); // NOLINT(clang-analyzer-unix.Malloc): it unlinks
    }
    return bytes;
}

uint64_t pool_group_trim(struct pool_group *group)
{
    uint64_t bytes = release_queued(group);
    while (group->idle)
        bytes += release_slab(group->idle); // NOLINT(clang-analyzer-unix.Malloc): it unlinks
    return bytes;
}

uint64_t pool_group_age(struct pool_group *group, uint64_t now)
{
    if (!group->idle)
        return 0;
    for (struct slab *slab = group->idle->prev_queue; !slab->idle_since; slab = slab->prev_queue)
        slab->idle_since = now;
    /* One that is over the cap has jumped the queue. */
    if (!group->idle->idle_since)
        group->idle->idle_since = now;
    return group->idle->idle_since;
}

uint64_t pool_group_expire(struct pool_group *group, uint64_t since)
{
    uint64_t bytes = release_queued(group);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): release_slab unlinks
    while (group->idle && group->idle->idle_since && group->idle->idle_since <= since)
        bytes += release_slab(group->idle);
    return bytes;
}

uint64_t pool_group_make_room(struct pool_group *group, uint64_t size)
{
    uint64_t bytes = release_queued(group);
    while (bytes < size && group->idle)
        bytes +=
            release_slab(group->idle->prev_queue); // NOLINT(clang-analyzer-unix.Malloc): it unlinks
    return bytes;
}

uint64_t pool_group_releasable(const struct pool_group *group)
{
    uint64_t bytes = group->stats.idle_bytes;
    for (const struct slab *slab = group->to_release; slab; slab = slab->next_queue)
        bytes += slab->size;
    return bytes;
}

struct pool_stranding pool_group_stranding(const struct pool_group *group)
{
    struct pool_stranding found = {0};
    for (size_t i = 0; group->directory && i < group->directory->count; i++) {
        const struct slab *slab = group->directory->entries[i].slab;
        if (slab->pool->group != group || slab->use == SLAB_IDLE || slab->use == SLAB_TO_RELEASE)
            continue;
        for (const struct range *range = slab->lowest; range; range = range->above) {
            /* The driver leaves the same gaps between its own small blocks. */
            if (range->state == RANGE_LIVE ||
                (range->state == RANGE_FREE && slab->use == SLAB_SMALL))
                continue;
            found.bytes += range->size;
            found.quarantined_bytes += range->state == RANGE_QUARANTINED ? range->size : 0;
        }
    }
    return found;
}

uint64_t pool_reserve_left(const struct pool *pool)
{
    uint64_t bytes = 0;
    for (size_t bin = 0; pool->kept.levels_in_use && bin < RANGE_INDEX_BINS; bin++)
        for (const struct range *range = pool->kept.heads[bin]; range; range = range->next_free)
            bytes += range->size;
    return bytes;
}

uint64_t pool_forget(struct pool *pool)
{
    uint64_t bytes = 0;
    for (struct slab *slab = pool->slabs, *next; slab; slab = next) {
        next = slab->next;
        bytes += slab->size;
        unlink_slab(slab);
        free_slab(pool->group, slab);
    }
    memset(&pool->small, 0, sizeof pool->small);
    memset(&pool->large, 0, sizeof pool->large);
    memset(&pool->kept, 0, sizeof pool->kept);
    pool->has_spent_reserve = false;
    return bytes;
}
