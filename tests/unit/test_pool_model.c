/* Seeded random use of the pool, checked after every step against a plain list of blocks. */
#include "tests/unit/pool_rig.h"

enum { SLOTS = 48, STEPS = 1200, SEEDS = 3 };

struct held {
    struct range *range; /* NULL in an empty slot */
    struct pool *pool;
    struct extent extent;
};

struct model {
    struct rig *rig;
    struct random random;
    struct held live[SLOTS];
    struct extent quarantined[STEPS];
    unsigned retired_count;
    uint64_t reserve_size, requests, hits;
};

static void assert_apart(struct extent one, struct extent other)
{
    assert_true(one.base + one.size <= other.base || other.base + other.size <= one.base);
}

static void check_placement(const struct model *model, struct extent block, uint64_t alignment)
{
    assert_int_equal(block.base % (block.size > POOL_LARGEST_SMALL ? POOL_GRANULE : 512), 0);
    assert_int_equal(block.base % (alignment ? alignment : 1), 0);
    for (int i = 0; i < SLOTS; i++)
        if (model->live[i].range)
            assert_apart(block, model->live[i].extent);
    for (unsigned i = 0; i < model->retired_count; i++)
        assert_apart(block, model->quarantined[i]);
}

static void allocate(struct model *model, struct held *slot, struct pool *pool)
{
    struct random *random = &model->random;
    /* Some sizes must repeat, or a slab that is cached whole would never be reused. */
    uint64_t size = random_below(random, 3) ? random_size(random, 0, 27)
                                            : 1ULL << (17 + random_below(random, 8));
    uint64_t alignment = random_below(random, 4) ? 0 : 1ULL << random_below(random, 22);
    uint64_t held_before = model->rig->held_bytes;
    struct range *range;
    int status = rig_try(pool, size, alignment, &range);
    if (status != POOL_OK) {
        assert_int_equal(status, POOL_NO_MEMORY);
        assert_true(round_up(size, POOL_GRANULE) > model->rig->capacity - held_before);
        return;
    }
    model->requests++;
    model->hits += model->rig->held_bytes == held_before;
    assert_true(range->size >= size);
    struct extent extent = {range->address, size};
    check_placement(model, extent, alignment);
    *slot = (struct held){range, pool, extent};
}

static void release(struct model *model, struct held *slot, bool quarantine)
{
    struct pool_group *group = &model->rig->group;
    slot->range->is_exported = quarantine && random_below(&model->random, 2);
    if (quarantine && !(slot->range->is_exported && slot->range->size <= POOL_LARGEST_SMALL))
        model->quarantined[model->retired_count++] = slot->extent;
    (quarantine ? pool_quarantine : pool_free)(slot->range);
    slot->range = NULL;
    if (pool_group_is_over(group))
        pool_group_shed(group);
    assert_in_range(group->stats.idle_bytes, 0, group->max_idle);
}

static void trim(struct rig *rig)
{
    uint64_t before = rig->held_bytes, releasable = pool_group_releasable(&rig->group);
    assert_int_equal(pool_group_trim(&rig->group), releasable);
    assert_int_equal(rig->held_bytes, before - releasable);
}

static void forget_other(struct model *model)
{
    rig_forget(model->rig, &model->rig->other);
    for (int i = 0; i < SLOTS; i++)
        if (model->live[i].pool == &model->rig->other)
            model->live[i].range = NULL;
}

static void take_step(struct model *model)
{
    struct rig *rig = model->rig;
    struct held *slot = &model->live[random_below(&model->random, SLOTS)];
    uint64_t choice = random_below(&model->random, 200);
    struct pool *pool = choice % 3 ? &rig->pool : &rig->other;
    if (choice == 0) {
        forget_other(model);
    } else if (choice < 3) {
        trim(rig);
    } else if (choice < 12) {
        struct range *slab = pool_withdraw(pool, random_size(&model->random, 8, 25), 0);
        if (slab)
            pool_deposit(pool == &rig->pool ? &rig->other : &rig->pool, slab);
    } else if (slot->range) {
        release(model, slot, choice < 16);
    } else {
        allocate(model, slot, pool);
    }
}

/* Each block is where it was put, inside one slab, and is found from its last byte. */
static void check_blocks(const struct model *model)
{
    for (const struct held *slot = model->live; slot < model->live + SLOTS; slot++) {
        if (!slot->range)
            continue;
        uint64_t base = slot->extent.base, last = base + slot->extent.size - 1;
        struct slab *slab = directory_find(&model->rig->directory, last);
        assert_non_null(slab);
        assert_int_equal(slot->range->address, base);
        assert_ptr_equal(slab->pool, slot->pool);
        assert_ptr_equal(rig_slab_at(model->rig, base), rig_slab_at(model->rig, last));
        assert_int_equal(slab_start_below(slab, last), base);
    }
}

/* What live blocks pin beyond the granules that the driver would have given them. */
static uint64_t stranded_bytes(const struct model *model)
{
    const struct rig *rig = model->rig;
    uint64_t stranded = 0;
    for (const struct extent *slab = rig->slabs; slab < rig->slabs + rig->slab_count; slab++) {
        uint64_t used = 0;
        for (const struct held *slot = model->live; slot < model->live + SLOTS; slot++)
            if (slot->range && slot->extent.base - slab->base < slab->size)
                used += round_up(slot->extent.size, POOL_GRANULE);
        if (used && slab->size > used && slab->size != model->reserve_size)
            stranded += slab->size - used;
    }
    return stranded;
}

static void run_once(struct rig *rig, uint64_t reserve, uint64_t seed)
{
    struct model *model = keep(sizeof *model);
    model->rig = rig;
    model->random.state = seed;
    model->reserve_size = reserve; /* which no other slab has */
    rig->other.starts_small = reserve > 0;
    if (reserve)
        assert_int_equal(pool_reserve(&rig->pool, reserve), POOL_OK);
    for (int step = 0; step < STEPS; step++) {
        take_step(model);
        rig_validate(rig);
        check_blocks(model);
        assert_in_range(stranded_bytes(model), 0, rig->group.max_shared);
    }
    assert_int_equal(rig->group.stats.requests, model->requests);
    assert_int_equal(rig->group.stats.hits, model->hits);
    assert_true(model->requests > STEPS / 4);
    for (int i = 0; i < SLOTS; i++)
        if (model->live[i].range)
            release(model, &model->live[i], false);
    trim(rig);
    rig_validate(rig);
    assert_int_equal(rig->held_bytes + rig->group.lost_reserve_bytes, reserve);
    assert_int_equal(rig->group.stats.strandable_bytes,
                     pool_group_stranding(&rig->group).quarantined_bytes);
}

static void run(uint64_t max_idle, uint64_t max_shared, uint64_t capacity, uint64_t reserve)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct rig *rig = rig_create(max_idle, max_shared, 64 * MIB);
        rig->capacity = capacity;
        run_once(rig, reserve, seed);
    }
}

TEST(with_room_to_spare)
{
    run(8 * GIB, 4 * GIB, TIB, 0);
}

TEST(with_tight_caps)
{
    run(24 * MIB, 20 * MIB, TIB, 0);
}

TEST(with_no_sharing)
{
    run(256 * MIB, 0, TIB, 0);
}

TEST(with_no_idle_memory)
{
    run(0, 128 * MIB, TIB, 0);
}

TEST(on_a_backend_that_is_often_full)
{
    run(64 * MIB, 64 * MIB, 160 * MIB, 0);
}

TEST(with_a_reserve)
{
    run(64 * MIB, 64 * MIB, TIB, 101 * MIB + 512);
    run(64 * MIB, 4 * MIB, TIB, 101 * MIB + 512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_room_to_spare),
        cmocka_unit_test(with_tight_caps),
        cmocka_unit_test(with_no_sharing),
        cmocka_unit_test(with_no_idle_memory),
        cmocka_unit_test(on_a_backend_that_is_often_full),
        cmocka_unit_test(with_a_reserve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
