/* Handing out and taking back blocks. */
#include "pool/internal.h"

#include <utlist.h>

struct range_index *pool_index_of(const struct slab *slab)
{
    switch (slab->use) {
    case SLAB_SMALL:
        return &slab->pool->small;
    case SLAB_LARGE:
        return &slab->pool->large;
    case SLAB_KEPT:
        return &slab->pool->kept;
    case SLAB_IDLE:
        return &slab->pool->idle;
    default:
        return NULL;
    }
}

/* A carve splits twice at most. Stocking up first means that it cannot fail halfway. */
static bool stock_nodes(struct pool_group *group)
{
    while (group->spare_count < 2) {
        struct range *node = malloc(sizeof *node);
        if (!node)
            return false;
        pool_recycle_node(group, node);
    }
    return true;
}

/* Cuts range after size bytes and returns the upper part. */
static struct range *split(struct pool_group *group, struct range *range, uint64_t size)
{
    struct range *upper = group->spare_nodes;
    group->spare_nodes = upper->next_free;
    group->spare_count--;
    upper->address = range->address + size;
    upper->size = range->size - size;
    upper->slab = range->slab;
    upper->state = RANGE_FREE;
    upper->is_exported = false;
    upper->below = range;
    upper->above = range->above;
    if (upper->above)
        upper->above->below = upper;
    range->above = upper;
    range->size = size;
    return upper;
}

static void absorb_above(struct pool_group *group, struct range *range)
{
    struct range *upper = range->above;
    range->size += upper->size;
    range->above = upper->above;
    if (range->above)
        range->above->below = range;
    pool_recycle_node(group, upper);
}

static struct range *make_live(struct range *range)
{
    range->state = RANGE_LIVE;
    struct slab *slab = range->slab;
    uint64_t offset = range->address - slab->base;
    slab->pool->group->stats.reuses += offset < slab->used_bytes;
    if (offset + range->size > slab->used_bytes)
        slab->used_bytes = offset + range->size;
    slab->live_blocks++;
    slab_mark_start(range->slab, range->address);
    return range;
}

static uint64_t padding_of(const struct range *range, struct fit fit)
{
    return round_up(range->address, fit.alignment) - range->address;
}

/* range is in no index. What the block leaves of it goes to index. */
static struct range *carve(struct pool_group *group, struct range_index *index, struct range *range,
                           struct fit fit)
{
    /* A large slab is used in granules from its base, wherever the backend put that. */
    uint64_t padding = range->slab->use == SLAB_LARGE ? 0 : padding_of(range, fit);
    if (padding) {
        struct range *lower = range;
        range = split(group, lower, padding);
        range_index_insert(index, lower);
    }
    if (range->size > fit.size)
        range_index_insert(index, split(group, range, fit.size));
    return make_live(range);
}

struct range *pool_take_from(struct pool *pool, struct range_index *index, struct fit fit)
{
    struct range *range = range_index_find(index, fit.size);
    if (range && index != &pool->large && range->size < fit.size + padding_of(range, fit))
        range = range_index_find(index, fit.size + fit.alignment - POOL_ALIGNMENT);
    if (!range || !stock_nodes(pool->group))
        return NULL;
    range_index_remove(index, range);
    return carve(pool->group, index, range, fit);
}

void pool_cache_slab(struct slab *slab)
{
    struct pool_group *group = slab->pool->group;
    if (slab->map) {
        free(slab->map);
        slab->map = NULL;
    }
    slab->use = SLAB_IDLE;
    slab->idle_since = 0;
    group->stats.idle_bytes += slab->size;
    range_index_insert(&slab->pool->idle, slab->lowest);
    /* One that can never stay goes first, and spares the others. */
    if (slab->size > group->max_idle)
        DL_PREPEND2(group->idle, slab, prev_queue, next_queue);
    else
        DL_APPEND2(group->idle, slab, prev_queue, next_queue);
}

void pool_uncache_slab(struct slab *slab)
{
    struct pool_group *group = slab->pool->group;
    group->stats.idle_bytes -= slab->size;
    range_index_remove(&slab->pool->idle, slab->lowest);
    DL_DELETE2(group->idle, slab, prev_queue, next_queue);
}

/* How an idle slab would serve the request, and the most that it could then strand. Returns
 * SLAB_IDLE if it may not. */
static enum slab_use choose_use(const struct slab *slab, struct fit fit, uint64_t *strandable)
{
    const struct pool_group *group = slab->pool->group;
    uint64_t excess = slab->size - fit.size;
    *strandable = 0;
    if (excess == 0)
        return SLAB_WHOLE;
    if (fit.small)
        return group->max_shared > 0 && slab->size == POOL_GRANULE ? SLAB_SMALL : SLAB_IDLE;
    uint64_t left = pool_sharing_left(group);
    /* Once shared, a slab may end up holding a single granule. */
    *strandable = slab->size - POOL_GRANULE;
    if (*strandable <= left)
        return SLAB_LARGE;
    *strandable = excess;
    return excess <= left && excess <= fit.size / 8 ? SLAB_WHOLE : SLAB_IDLE;
}

struct range *pool_open_slab(struct slab *slab, struct fit fit)
{
    struct pool_group *group = slab->pool->group;
    uint64_t strandable;
    enum slab_use use = choose_use(slab, fit, &strandable);
    if (use == SLAB_IDLE) {
        group->stats.refused_to_share += !fit.small && !pool_is_nearly_full(group);
        return NULL;
    }
    if (!stock_nodes(group))
        return NULL;
    pool_uncache_slab(slab);
    slab->use = use;
    slab->strandable = strandable;
    group->stats.strandable_bytes += strandable;
    if (use == SLAB_WHOLE)
        return make_live(slab->lowest);
    return carve(group, pool_index_of(slab), slab->lowest, fit);
}

static struct slab *find_idle(const struct pool *pool, struct fit fit)
{
    struct range *range = range_index_find(&pool->idle, pool_least_slab(pool->group, fit));
    return range ? range->slab : NULL;
}

struct range *pool_take(struct pool *pool, uint64_t size, uint64_t alignment)
{
    struct pool_stats *stats = &pool->group->stats;
    struct fit fit = pool_fit(pool->group, size, alignment);
    bool tries_reserve = pool->kept.levels_in_use && (fit.small || !pool->has_spent_reserve);
    struct range *block = tries_reserve ? pool_take_from(pool, &pool->kept, fit) : NULL;
    if (!block)
        block = pool_take_from(pool, fit.small ? &pool->small : &pool->large, fit);
    if (!block) {
        struct slab *slab = find_idle(pool, fit);
        block = slab ? pool_open_slab(slab, fit) : NULL;
        if (!block)
            return NULL;
    }
    stats->requests++;
    stats->hits++;
    stats->mapping_hits += !fit.small || block->slab->live_blocks == 1;
    stats->hit_bytes += fit.size;
    return block;
}

static void stop_sharing(struct slab *slab)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a slab always has a pool
    slab->pool->group->stats.strandable_bytes -= slab->strandable;
    slab->strandable = 0;
}

static void doom_slab(struct slab *slab)
{
    struct range_index *index = pool_index_of(slab);
    for (struct range *range = slab->lowest; range; range = range->above)
        if (index && range->state == RANGE_FREE)
            range_index_remove(index, range);
    stop_sharing(slab);
    slab->pool->has_spent_reserve &= !slab->is_reserve;
    slab->use = SLAB_TO_RELEASE;
    DL_APPEND2(slab->pool->group->to_release, slab, prev_queue, next_queue);
}

static struct range *merge_neighbours(struct range_index *index, struct range *range)
{
    struct pool_group *group = range->slab->pool->group;
    if (range->above && range->above->state == RANGE_FREE) {
        range_index_remove(index, range->above);
        absorb_above(group, range);
    }
    if (range->below && range->below->state == RANGE_FREE) {
        range = range->below;
        range_index_remove(index, range);
        absorb_above(group, range);
    }
    return range;
}

static void end_life(struct range *block, enum range_state state)
{
    block->state = state;
    block->slab->live_blocks--;
    slab_clear_start(block->slab, block->address);
}

void pool_free(struct range *block)
{
    struct slab *slab = block->slab;
    struct range_index *index = pool_index_of(slab);
    end_life(block, RANGE_FREE);
    struct range *range = index ? merge_neighbours(index, block) : block;
    if (slab->live_blocks == 0 && !slab->is_spent && slab->use != SLAB_KEPT) {
        stop_sharing(slab);
        pool_cache_slab(slab);
        return;
    }
    if (index)
        range_index_insert(index, range);
    if (slab->live_blocks == 0 && slab->is_spent)
        doom_slab(slab);
}

/* Counts quarantined bytes against the stranding bound, as far as it goes. False if that is not
 * all. */
static bool charge_quarantined(struct slab *slab, uint64_t size)
{
    struct pool_group *group = slab->pool->group;
    uint64_t left = pool_sharing_left(group), charge = size < left ? size : left;
    slab->strandable += charge;
    group->stats.strandable_bytes += charge;
    return charge == size;
}

void pool_quarantine(struct range *block)
{
    struct slab *slab = block->slab;
    bool is_reusable = block->is_exported && block->size <= POOL_LARGEST_SMALL;
    block->is_exported = false;
    slab->is_spent |= !slab->is_reserve;
    if (is_reusable) {
        pool_free(block);
        return;
    }
    end_life(block, RANGE_QUARANTINED);
    /* A large slab was charged in full when it was first shared. */
    if (slab->use != SLAB_LARGE && !charge_quarantined(slab, block->size) && slab->is_reserve)
        slab->is_spent = slab->pool->has_spent_reserve = true;
    if (slab->live_blocks == 0 && slab->is_spent)
        doom_slab(slab);
}

struct range *pool_withdraw(struct pool *pool, uint64_t size, uint64_t alignment)
{
    struct fit fit = pool_fit(pool->group, size, alignment);
    struct slab *slab = find_idle(pool, fit);
    uint64_t strandable;
    if (!slab || choose_use(slab, fit, &strandable) == SLAB_IDLE)
        return NULL;
    pool_uncache_slab(slab);
    slab->use = SLAB_WHOLE;
    return make_live(slab->lowest);
}

void pool_deposit(struct pool *pool, struct range *withdrawn)
{
    struct slab *slab = withdrawn->slab;
    DL_DELETE(slab->pool->slabs, slab);
    DL_APPEND(pool->slabs, slab);
    slab->pool = pool;
    pool_free(withdrawn);
}
