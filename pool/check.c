/* The whole-structure validator. It walks everything, so it is for tests and replays. */
#include "pool/internal.h"

#define REQUIRE(condition)     \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

static bool is_indexed(const struct range *range, const struct range_index *index)
{
    while (range->prev_free)
        range = range->prev_free;
    return range_index_starts_with(index, range);
}

static const char *check_range(const struct slab *slab, const struct range *range)
{
    REQUIRE(range->slab == slab && range->size > 0);
    REQUIRE(range->size % POOL_ALIGNMENT == 0);
    REQUIRE(slab->use != SLAB_LARGE || range->size % POOL_GRANULE == 0);
    if (slab->map) {
        uint64_t start = slab_mapped_start_below(slab, range->address + range->size - 1);
        REQUIRE(range->state == RANGE_LIVE ? start == range->address : start < range->address);
    }
    REQUIRE(range->state != RANGE_QUARANTINED || slab->is_spent || slab->is_reserve);
    REQUIRE(range->state == RANGE_LIVE || !range->is_exported);
    if (range->state == RANGE_FREE) {
        REQUIRE(!range->above || range->above->state != RANGE_FREE);
        REQUIRE(slab->use != SLAB_WHOLE);
        REQUIRE(slab->use == SLAB_TO_RELEASE || is_indexed(range, pool_index_of(slab)));
    }
    return NULL;
}

static const char *check_slab(const struct slab *slab, size_t *free_ranges)
{
    uint64_t address = slab->base, live = 0, quarantined = 0;
    const struct range *below = NULL;
    for (const struct range *range = slab->lowest; range; below = range, range = range->above) {
        REQUIRE(range->address == address && range->below == below);
        const char *problem = check_range(slab, range);
        if (problem)
            return problem;
        address += range->size;
        live += range->state == RANGE_LIVE;
        quarantined += range->state == RANGE_QUARANTINED ? range->size : 0;
        *free_ranges += range->state == RANGE_FREE && slab->use != SLAB_TO_RELEASE;
    }
    REQUIRE(address == slab->base + slab->size);
    REQUIRE(live == slab->live_blocks);
    bool empty = slab->use == SLAB_IDLE || slab->use == SLAB_TO_RELEASE;
    REQUIRE(slab->use == SLAB_KEPT || empty == (live == 0));
    REQUIRE(slab->use != SLAB_LARGE || slab->strandable == slab->size - POOL_GRANULE);
    REQUIRE(slab->use != SLAB_SMALL || slab->size == POOL_GRANULE);
    REQUIRE(slab->use != SLAB_SMALL || slab->strandable <= quarantined);
    REQUIRE(slab->use == SLAB_TO_RELEASE || slab->is_reserve == (slab->use == SLAB_KEPT));
    REQUIRE(slab->use != SLAB_KEPT || slab->is_spent == (slab->strandable < quarantined));
    REQUIRE(slab->use != SLAB_KEPT || slab->is_spent == slab->pool->has_spent_reserve);
    REQUIRE(!empty || slab->strandable == 0);
    return NULL;
}

static const char *check_pool(const struct pool *pool, size_t *slabs)
{
    size_t free_ranges = 0, indexed = 0;
    REQUIRE(range_index_check(&pool->small, &indexed) && range_index_check(&pool->large, &indexed));
    REQUIRE(range_index_check(&pool->kept, &indexed) && range_index_check(&pool->idle, &indexed));
    for (const struct slab *slab = pool->slabs; slab; slab = slab->next, ++*slabs) {
        REQUIRE(slab->pool == pool);
        REQUIRE(directory_find(pool->group->directory, slab->base) == slab);
        const char *problem = check_slab(slab, &free_ranges);
        if (problem)
            return problem;
    }
    REQUIRE(indexed == free_ranges);
    return NULL;
}

static uint64_t queued_bytes(const struct slab *queue, enum slab_use use)
{
    uint64_t bytes = 0;
    for (; queue; queue = queue->next_queue)
        bytes += queue->use == use ? queue->size : 1;
    return bytes;
}

const char *pool_group_check(const struct pool_group *group)
{
    uint64_t reserved = 0, idle = 0, to_release = 0, strandable = 0, end = 0;
    size_t in_directory = 0, in_pools = 0;
    for (size_t i = 0; i < group->directory->count; i++) {
        const struct slab *slab = group->directory->entries[i].slab;
        REQUIRE(slab->base == group->directory->entries[i].base && slab->base >= end);
        end = slab->base + slab->size;
        if (slab->pool->group != group)
            continue;
        in_directory++;
        reserved += slab->size;
        idle += slab->use == SLAB_IDLE ? slab->size : 0;
        to_release += slab->use == SLAB_TO_RELEASE ? slab->size : 0;
        strandable += slab->strandable;
        const char *problem = slab == slab->pool->slabs ? check_pool(slab->pool, &in_pools) : NULL;
        if (problem)
            return problem;
    }
    REQUIRE(in_pools == in_directory);
    REQUIRE(reserved == group->stats.reserved_bytes);
    REQUIRE(reserved <= group->stats.peak_reserved_bytes);
    REQUIRE(!group->full_bytes || reserved < group->full_bytes);
    REQUIRE(idle == group->stats.idle_bytes && idle == queued_bytes(group->idle, SLAB_IDLE));
    REQUIRE(to_release == queued_bytes(group->to_release, SLAB_TO_RELEASE));
    REQUIRE(strandable == group->stats.strandable_bytes && strandable <= group->max_shared);
    return NULL;
}
