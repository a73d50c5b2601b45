#include "tests/unit/pool_rig.h"

static int acquire(void *self, struct slab *slab)
{
    struct rig *rig = self;
    if (rig->refusal)
        return rig->refusal;
    if (slab->size > rig->capacity - rig->held_bytes || rig->slab_count == RIG_MAX_SLABS)
        return POOL_NO_MEMORY;
    slab->base = round_up(rig->next_address,
                          slab->size > POOL_LARGEST_SMALL ? POOL_GRANULE : POOL_ALIGNMENT);
    /* Slabs touch where they can, so that a merge across two would show. */
    rig->next_address = slab->base + slab->size;
    rig->held_bytes += slab->size;
    rig->slabs[rig->slab_count++] = (struct extent){slab->base, slab->size};
    return POOL_OK;
}

const struct extent *rig_slab_at(const struct rig *rig, uint64_t address)
{
    for (unsigned i = 0; i < rig->slab_count; i++)
        if (address - rig->slabs[i].base < rig->slabs[i].size)
            return &rig->slabs[i];
    return NULL;
}

static void release(void *self, const struct slab *slab)
{
    struct rig *rig = self;
    const struct extent *known = rig_slab_at(rig, slab->base);
    assert_non_null(known);
    assert_int_equal(slab->base, known->base);
    assert_int_equal(slab->size, known->size);
    rig->held_bytes -= slab->size;
    rig->slabs[known - rig->slabs] = rig->slabs[--rig->slab_count];
}

struct rig *rig_create(uint64_t max_idle, uint64_t max_shared, uint64_t growth_bytes)
{
    struct rig *rig = keep(sizeof *rig);
    rig->group.max_idle = max_idle;
    rig->group.max_shared = max_shared;
    rig->group.growth_bytes = growth_bytes;
    rig->group.directory = &rig->directory;
    rig->pool.group = rig->other.group = &rig->group;
    rig->pool.backend = rig->other.backend = (struct pool_backend){acquire, release, rig};
    rig->capacity = UINT64_MAX;
    rig->next_address = 0x7f0000000000;
    return rig;
}

int rig_try(struct pool *pool, uint64_t size, uint64_t alignment, struct range **block)
{
    *block = pool_take(pool, size, alignment);
    return *block ? POOL_OK : pool_grow(pool, size, alignment, block);
}

void rig_validate(const struct rig *rig)
{
    const char *problem = pool_group_check(&rig->group);
    if (problem)
        fail_msg("the validator requires %s", problem);
    const struct pool_stats *stats = &rig->group.stats;
    assert_int_equal(stats->reserved_bytes, rig->held_bytes);
    assert_int_equal(rig->directory.count, rig->slab_count);
}

struct range *rig_allocate(struct rig *rig, uint64_t size)
{
    struct range *block;
    assert_int_equal(rig_try(&rig->pool, size, 0, &block), POOL_OK);
    assert_non_null(block);
    rig_validate(rig);
    return block;
}

void rig_free(struct rig *rig, struct range *block)
{
    pool_free(block);
    if (pool_group_is_over(&rig->group))
        pool_group_shed(&rig->group);
    rig_validate(rig);
}

uint64_t rig_forget(struct rig *rig, struct pool *pool)
{
    for (const struct slab *slab = pool->slabs; slab; slab = slab->next)
        release(rig, slab);
    return pool_forget(pool);
}
