/* The pool's behaviours, one at a time. The rig validates the whole group after each step. */
#include "pool/policy.h"
#include "tests/unit/pool_rig.h"

static struct rig *roomy_rig(void)
{
    return rig_create(GIB, GIB, 64 * MIB);
}

/* ---- Blocks ---- */

TEST(small_blocks_split_one_granule)
{
    struct rig *rig = roomy_rig();
    struct range *first = rig_allocate(rig, 1), *second = rig_allocate(rig, 513);
    assert_int_equal(second->address, first->address + 512);
    assert_int_equal(rig_allocate(rig, MIB)->address, second->address + 1024);
    assert_int_equal(rig->held_bytes, POOL_GRANULE);
    assert_int_equal(rig->group.stats.requests, 3);
    assert_int_equal(rig->group.stats.hits, 2);
}

TEST(large_blocks_take_whole_granules_of_a_generous_slab)
{
    struct rig *rig = roomy_rig();
    struct range *first = rig_allocate(rig, MIB + 1);
    assert_int_equal(rig_allocate(rig, 5 * MIB)->address, first->address + 2 * MIB);
    assert_int_equal(rig->held_bytes, 64 * MIB);
}

TEST(a_pool_that_starts_small_at_most_doubles)
{
    struct rig *rig = roomy_rig();
    struct range *neighbour;
    assert_int_equal(rig_try(&rig->other, GIB, 0, &neighbour), POOL_OK);
    rig->pool.starts_small = true;
    static const uint64_t held_mib[] = {4, 8, 16, 16, 32, 32, 32, 32, 64};
    for (size_t i = 0; i < COUNT(held_mib); i++) {
        rig_allocate(rig, 4 * MIB);
        assert_int_equal(rig->held_bytes - GIB, held_mib[i] * MIB);
    }
}

/* The backend drops the lock, and another thread misses meanwhile. */
static int acquire_after_another(void *self, struct slab *slab)
{
    struct rig *rig = self;
    rig->pool.backend = rig->other.backend;
    rig_allocate(rig, 4 * MIB);
    return rig->pool.backend.acquire(self, slab);
}

TEST(threads_that_miss_together_get_one_generous_slab)
{
    struct rig *rig = roomy_rig();
    rig->pool.backend.acquire = acquire_after_another;
    rig_allocate(rig, 4 * MIB);
    assert_int_equal(rig->held_bytes, 68 * MIB);
    rig_allocate(rig, 60 * MIB);
    rig_allocate(rig, 4 * MIB);
    assert_int_equal(rig->held_bytes, 132 * MIB);
}

/* Frees three neighbours in every order, between two blocks that stay. */
static void merge_in_every_order(uint64_t size, uint64_t slab_size)
{
    static const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                    {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    for (size_t i = 0; i < COUNT(orders); i++) {
        struct rig *rig = rig_create(GIB, GIB, slab_size);
        struct range *blocks[8];
        for (size_t j = 0; j < COUNT(blocks); j++)
            blocks[j] = rig_allocate(rig, size);
        uint64_t address = blocks[1]->address;
        for (int j = 0; j < 3; j++)
            rig_free(rig, blocks[1 + orders[i][j]]);
        assert_int_equal(rig_allocate(rig, 3 * size)->address, address);
        assert_int_equal(rig->held_bytes, slab_size);
    }
}

TEST(a_free_merges_on_both_sides)
{
    merge_in_every_order(256 * KIB, 2 * MIB);
    merge_in_every_order(8 * MIB, 64 * MIB);
}

TEST(slabs_that_touch_do_not_merge)
{
    struct rig *rig = rig_create(GIB, GIB, 0);
    struct range *first = rig_allocate(rig, 4 * MIB), *second = rig_allocate(rig, 4 * MIB);
    assert_int_equal(second->address, first->address + 4 * MIB);
    rig_free(rig, first);
    rig_free(rig, second);
    assert_null(pool_take(&rig->pool, 8 * MIB, 0));
}

TEST(every_alignment_is_met)
{
    for (uint64_t max_shared = 0; max_shared <= GIB; max_shared += GIB) {
        struct rig *rig = rig_create(GIB, max_shared, 64 * MIB);
        for (uint64_t alignment = 1; alignment <= POOL_GRANULE; alignment *= 2) {
            struct range *block;
            rig_allocate(rig, 1);
            assert_int_equal(rig_try(&rig->pool, 100, alignment, &block), POOL_OK);
            assert_int_equal(block->address % alignment, 0);
            assert_int_equal(block->address % POOL_ALIGNMENT, 0);
            rig_validate(rig);
        }
    }
}

TEST(sizes_have_64_bits)
{
    struct rig *rig = rig_create(TIB, TIB, 0);
    struct range *block = rig_allocate(rig, 100 * GIB + 1);
    uint64_t base = block->address;
    assert_int_equal(rig->held_bytes, 100 * GIB + POOL_GRANULE);
    rig_free(rig, block);
    assert_int_equal(rig_allocate(rig, 60 * GIB)->address, base);
    assert_int_equal(rig_allocate(rig, 40 * GIB)->address, base + 60 * GIB);
    rig->capacity = TIB;
    assert_int_equal(rig_try(&rig->pool, POOL_LARGEST_REQUEST, 0, &block), POOL_NO_MEMORY);
}

/* ---- The caps ---- */

TEST(a_small_survivor_cannot_pin_a_large_slab)
{
    struct rig *rig = rig_create(4 * GIB, 32 * MIB, 0);
    rig_free(rig, rig_allocate(rig, GIB));
    rig_allocate(rig, 4 * MIB);
    rig_allocate(rig, 100);
    assert_int_equal(rig->group.stats.refused_to_share, 1);
    assert_int_equal(pool_group_trim(&rig->group), GIB);
}

TEST(idle_slabs_expire_by_the_date_of_their_last_free)
{
    struct rig *rig = rig_create(GIB, 0, 0);
    struct range *first = rig_allocate(rig, 4 * MIB), *second = rig_allocate(rig, 16 * MIB);
    assert_int_equal(pool_group_age(&rig->group, 10), 0);
    rig_free(rig, first);
    assert_int_equal(pool_group_expire(&rig->group, 100), 0);
    assert_int_equal(pool_group_age(&rig->group, 20), 20);
    rig_free(rig, second);
    assert_int_equal(pool_group_age(&rig->group, 30), 20);
    rig_free(rig, rig_allocate(rig, 4 * MIB));
    assert_int_equal(pool_group_age(&rig->group, 40), 30);
    assert_int_equal(pool_group_expire(&rig->group, 29), 0);
    assert_int_equal(pool_group_expire(&rig->group, 39), 16 * MIB);
    assert_int_equal(pool_group_expire(&rig->group, 40), 4 * MIB);
}

TEST(waiting_is_preferred_only_to_growing_a_large_pool_under_load)
{
    assert_false(policy_prefers_wait(LOAD_NONE, TIB, MIB));
    assert_false(policy_prefers_wait(LOAD_ONE_STREAM, 448 * MIB, MIB));
    assert_false(policy_prefers_wait(LOAD_ONE_STREAM, 5 * GIB, 4 * GIB));
    assert_true(policy_prefers_wait(LOAD_ONE_STREAM, 5 * GIB + 1, 4 * GIB));
    assert_false(policy_prefers_wait(LOAD_CONCURRENT, 8 * GIB, GIB));
    assert_true(policy_prefers_wait(LOAD_CONCURRENT, 8 * GIB + 1, GIB));
}

TEST(the_stranding_bound_is_used_up_and_given_back)
{
    struct rig *rig = rig_create(GIB, 70 * MIB, 64 * MIB);
    struct range *first = rig_allocate(rig, 32 * MIB), *second = rig_allocate(rig, 32 * MIB);
    assert_int_equal(rig->group.stats.strandable_bytes, 62 * MIB);
    rig_allocate(rig, 32 * MIB);
    assert_int_equal(rig->held_bytes, 96 * MIB);
    rig_free(rig, first);
    rig_free(rig, second);
    assert_int_equal(rig->group.stats.strandable_bytes, 0);
}

TEST(without_sharing_each_block_has_a_slab_that_is_cached_whole)
{
    struct rig *rig = rig_create(GIB, 0, 64 * MIB);
    struct range *block = rig_allocate(rig, 1000);
    uint64_t address = block->address;
    rig_allocate(rig, 3 * MIB);
    assert_int_equal(rig->held_bytes, 1024 + 4 * MIB);
    rig_free(rig, block);
    assert_null(pool_take(&rig->pool, 512, 0));
    assert_int_equal(rig_allocate(rig, 1024)->address, address);
}

TEST(the_idle_cap_sheds_the_longest_idle)
{
    struct rig *rig = rig_create(8 * MIB, 0, 0);
    struct range *blocks[3];
    for (int i = 0; i < 3; i++)
        blocks[i] = rig_allocate(rig, 4 * MIB);
    uint64_t oldest = blocks[1]->address;
    rig_free(rig, blocks[1]);
    rig_free(rig, blocks[0]);
    assert_int_equal(rig->held_bytes, 12 * MIB);
    rig_free(rig, blocks[2]);
    assert_int_equal(rig->held_bytes, 8 * MIB);
    assert_null(rig_slab_at(rig, oldest));
    for (int i = 0; i < 4; i++)
        rig_allocate(rig, 4 * MIB);
    assert_int_equal(rig->group.stats.missed_after_shed, 1);
}

TEST(a_slab_over_the_idle_cap_spares_the_others)
{
    struct rig *rig = rig_create(8 * MIB, 0, 0);
    rig_free(rig, rig_allocate(rig, 4 * MIB));
    rig_free(rig, rig_allocate(rig, 100 * MIB));
    assert_int_equal(rig->held_bytes, 4 * MIB);
    assert_int_equal(rig->group.stats.peak_reserved_bytes, 104 * MIB);
}

TEST(making_room_releases_no_more_than_it_must)
{
    struct rig *rig = rig_create(GIB, 0, 0);
    struct range *blocks[4];
    for (int i = 0; i < 4; i++)
        blocks[i] = rig_allocate(rig, 4 * MIB);
    uint64_t oldest = blocks[0]->address;
    for (int i = 0; i < 3; i++)
        rig_free(rig, blocks[i]);
    assert_int_equal(pool_group_make_room(&rig->group, 5 * MIB), 8 * MIB);
    assert_non_null(rig_slab_at(rig, oldest));
    assert_int_equal(pool_group_make_room(&rig->group, GIB), 4 * MIB);
    rig_validate(rig);
}

/* ---- Slabs ---- */

TEST(a_retired_block_is_not_reused_and_its_slab_goes_back)
{
    struct rig *rig = roomy_rig();
    struct range *quarantined = rig_allocate(rig, 512), *neighbour = rig_allocate(rig, 512);
    uint64_t address = quarantined->address;
    pool_quarantine(quarantined);
    assert_false(pool_group_is_over(&rig->group));
    struct range *next = rig_allocate(rig, 512);
    assert_int_not_equal(next->address, address);
    rig_free(rig, neighbour);
    pool_free(next);
    assert_int_equal(pool_group_releasable(&rig->group), POOL_GRANULE);
    assert_null(pool_take(&rig->pool, 512, 0));
    assert_int_equal(pool_group_shed(&rig->group), POOL_GRANULE);
    rig_validate(rig);
}

static void free_exported(struct rig *rig, struct range *block)
{
    block->is_exported = true;
    pool_quarantine(block);
    pool_group_shed(&rig->group);
    rig_validate(rig);
}

TEST(an_exported_small_block_is_reused_and_its_slab_goes_back)
{
    struct rig *rig = roomy_rig();
    struct range *block = rig_allocate(rig, MIB), *neighbour = rig_allocate(rig, 512);
    uint64_t address = block->address;
    free_exported(rig, block);
    block = rig_allocate(rig, MIB);
    assert_int_equal(block->address, address);
    pool_quarantine(block);
    assert_int_equal(rig->group.stats.strandable_bytes, MIB);
    assert_int_equal(pool_group_stranding(&rig->group).bytes, MIB);
    free_exported(rig, neighbour);
    assert_int_equal(rig->held_bytes, 0);
}

TEST(the_reserve_stays_while_its_retired_bytes_fit_the_bound)
{
    struct rig *rig = rig_create(0, 8 * MIB, 0);
    assert_int_equal(pool_reserve(&rig->pool, 64 * MIB), POOL_OK);
    free_exported(rig, rig_allocate(rig, 512));
    free_exported(rig, rig_allocate(rig, 8 * MIB));
    assert_int_equal(pool_reserve_left(&rig->pool), 56 * MIB);
    assert_int_equal(pool_group_stranding(&rig->group).quarantined_bytes, 8 * MIB);
    assert_int_equal(rig->group.stats.acquired, 1);
}

TEST(a_spent_reserve_is_spared_and_then_replaced)
{
    struct rig *rig = rig_create(0, 8 * MIB, 0);
    assert_int_equal(pool_reserve(&rig->pool, 64 * MIB), POOL_OK);
    struct range *survivor = rig_allocate(rig, 512);
    for (int i = 0; i < 20; i++)
        free_exported(rig, rig_allocate(rig, 4 * MIB));
    assert_int_equal(pool_group_stranding(&rig->group).quarantined_bytes, 12 * MIB);
    rig->capacity = 64 * MIB;
    rig_free(rig, rig_allocate(rig, 40 * MIB));
    rig_free(rig, survivor);
    rig->capacity = 2 * MIB;
    rig_free(rig, rig_allocate(rig, 512));
    rig->capacity = 64 * MIB;
    rig_allocate(rig, 4 * MIB);
    assert_int_equal(pool_reserve_left(&rig->pool), 60 * MIB);
}

TEST(no_slab_is_split_close_to_where_the_backend_ran_out)
{
    struct rig *rig = rig_create(GIB, 64 * MIB, 0);
    rig->capacity = GIB;
    struct range *most = rig_allocate(rig, GIB - 64 * MIB), *rest = rig_allocate(rig, 64 * MIB);
    assert_int_equal(rig_try(&rig->pool, 2 * MIB, 0, &(struct range *){NULL}), POOL_NO_MEMORY);
    rig_free(rig, rest);
    assert_null(pool_take(&rig->pool, 32 * MIB, 0));
    assert_int_equal(rig->group.stats.refused_to_share, 0);
    rig_free(rig, most);
    assert_non_null(pool_take(&rig->pool, 32 * MIB, 0));
}

TEST(an_idle_slab_moves_between_pools)
{
    struct rig *rig = roomy_rig();
    struct range *block = rig_allocate(rig, 8 * MIB);
    uint64_t address = block->address;
    assert_null(pool_withdraw(&rig->pool, 8 * MIB, 0));
    rig_free(rig, block);
    assert_null(pool_take(&rig->other, 8 * MIB, 0));
    assert_null(pool_withdraw(&rig->pool, GIB, 0));
    struct range *slab = pool_withdraw(&rig->pool, 8 * MIB, 0);
    assert_non_null(slab);
    assert_int_equal(pool_group_trim(&rig->group), 0);
    rig_validate(rig);
    pool_deposit(&rig->other, slab);
    assert_null(pool_take(&rig->pool, 8 * MIB, 0));
    block = pool_take(&rig->other, 8 * MIB, 0);
    assert_non_null(block);
    assert_int_equal(block->address, address);
    rig_validate(rig);
}

TEST(the_reserve_serves_every_size_outside_the_caps)
{
    struct rig *rig = rig_create(0, 0, 0);
    assert_int_equal(pool_reserve(&rig->pool, 64 * MIB), POOL_OK);
    struct range *small = rig_allocate(rig, 1), *large = rig_allocate(rig, 30 * MIB);
    assert_int_equal(large->address % POOL_GRANULE, 0);
    assert_int_equal(pool_reserve_left(&rig->pool), 34 * MIB - 512);
    rig_free(rig, small);
    rig_free(rig, large);
    assert_int_equal(pool_group_trim(&rig->group), 0);
    rig_allocate(rig, 64 * MIB);
    assert_int_equal(rig->group.stats.acquired, 1);
}

TEST(forgetting_drops_one_pool_without_a_backend_call)
{
    struct rig *rig = roomy_rig();
    struct range *survivor;
    assert_int_equal(rig_try(&rig->other, 100, 0, &survivor), POOL_OK);
    rig_allocate(rig, 100);
    rig_allocate(rig, 4 * MIB);
    pool_quarantine(rig_allocate(rig, 200 * MIB));
    pool_free(rig_allocate(rig, 100 * MIB));
    assert_int_equal(pool_reserve(&rig->pool, 10 * MIB), POOL_OK);
    uint64_t own_bytes = rig->held_bytes - POOL_GRANULE;
    assert_int_equal(rig_forget(rig, &rig->pool), own_bytes);
    rig_validate(rig);
    assert_null(pool_take(&rig->pool, 100, 0));
    rig_free(rig, rig_allocate(rig, 4 * MIB));
    rig_free(rig, survivor);
}

/* ---- Failures ---- */

TEST(a_backend_failure_is_passed_on_and_changes_nothing)
{
    static const int statuses[] = {POOL_NO_MEMORY, 700};
    struct rig *rig = roomy_rig();
    rig_free(rig, rig_allocate(rig, 100));
    struct pool_stats before = rig->group.stats;
    for (size_t i = 0; i < COUNT(statuses); i++) {
        struct range *block;
        rig->refusal = statuses[i];
        assert_int_equal(pool_grow(&rig->pool, 4 * MIB, 0, &block), statuses[i]);
        assert_int_equal(pool_reserve(&rig->pool, 4 * MIB), statuses[i]);
        assert_memory_equal(&rig->group.stats, &before, sizeof before);
        rig_validate(rig);
    }
}

TEST(growth_settles_for_the_least_slab)
{
    struct rig *rig = roomy_rig();
    rig->capacity = 10 * MIB;
    rig_allocate(rig, 3 * MIB);
    assert_int_equal(rig->held_bytes, 4 * MIB);
}

/* Enough slabs that the directory grows twice. Returns false if no allocation failed. */
static bool survive_host_failure(unsigned nth)
{
    static const uint64_t sizes[] = {100, 70 * MIB, 3 * MIB, MIB, 80 * MIB};
    struct rig *rig = roomy_rig();
    struct range *blocks[120];
    unsigned failures = 0;
    host_failure_arm(nth);
    int reserved = pool_reserve(&rig->pool, 4 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        int status = rig_try(&rig->pool, sizes[i % COUNT(sizes)], 4096, &blocks[i]);
        if (status != POOL_OK) {
            assert_int_equal(status, POOL_NO_HOST_MEMORY);
            rig_validate(rig);
            blocks[i] = NULL;
            failures++;
        }
    }
    bool has_failed = host_failure_disarm();
    assert_in_range(failures + (reserved != POOL_OK), 0, has_failed);
    rig_validate(rig);
    /* A free has no way to fail, so it must need no host memory. */
    host_failure_arm(1);
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (blocks[i])
            pool_free(blocks[i]);
    pool_group_trim(&rig->group);
    assert_false(host_failure_disarm());
    rig_validate(rig);
    assert_int_equal(rig->held_bytes, reserved == POOL_OK ? 4 * MIB : 0);
    return has_failed;
}

TEST(each_host_allocation_can_fail)
{
    unsigned nth = 1;
    while (survive_host_failure(nth))
        nth++;
    assert_true(nth > 10);
}

/* ---- The validator ---- */

#define ASSERT_CAUGHT(field, wrong)                     \
    do {                                                \
        __auto_type right = (field) + 0;                \
        (field) = (wrong);                              \
        assert_non_null(pool_group_check(&rig->group)); \
        (field) = right;                                \
        rig_validate(rig);                              \
    } while (0)

TEST(the_validator_catches_corruption)
{
    struct rig *rig = roomy_rig();
    struct range *hole = rig_allocate(rig, 1024), *block = rig_allocate(rig, 1024);
    struct slab *slab = block->slab, *shared = rig_allocate(rig, 4 * MIB)->slab;
    struct pool_stats *stats = &rig->group.stats;
    rig_free(rig, rig_allocate(rig, 100 * MIB));
    rig_free(rig, hole);
    ASSERT_CAUGHT(block->size, 512);
    ASSERT_CAUGHT(block->address, block->address + 512);
    ASSERT_CAUGHT(block->state, RANGE_FREE);
    ASSERT_CAUGHT(block->state, RANGE_QUARANTINED);
    ASSERT_CAUGHT(block->below->is_exported, true);
    ASSERT_CAUGHT(slab->is_reserve, true);
    ASSERT_CAUGHT(block->slab, shared);
    ASSERT_CAUGHT(slab->live_blocks, 2);
    ASSERT_CAUGHT(slab->use, SLAB_WHOLE);
    ASSERT_CAUGHT(slab->base, slab->base - 512);
    ASSERT_CAUGHT(shared->strandable, 0);
    ASSERT_CAUGHT(rig->pool.small.levels_in_use, 0);
    ASSERT_CAUGHT(rig->group.max_shared, MIB);
    ASSERT_CAUGHT(stats->idle_bytes, 0);
    ASSERT_CAUGHT(stats->peak_reserved_bytes, MIB);
    ASSERT_CAUGHT(stats->reserved_bytes, MIB);
    ASSERT_CAUGHT(block->below, NULL);
    ASSERT_CAUGHT(rig->group.idle, NULL);

    range_index_remove(&rig->pool.small, block->below);
    assert_non_null(pool_group_check(&rig->group));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_blocks_split_one_granule),
        cmocka_unit_test(large_blocks_take_whole_granules_of_a_generous_slab),
        cmocka_unit_test(a_pool_that_starts_small_at_most_doubles),
        cmocka_unit_test(threads_that_miss_together_get_one_generous_slab),
        cmocka_unit_test(a_free_merges_on_both_sides),
        cmocka_unit_test(slabs_that_touch_do_not_merge),
        cmocka_unit_test(every_alignment_is_met),
        cmocka_unit_test(sizes_have_64_bits),
        cmocka_unit_test(a_small_survivor_cannot_pin_a_large_slab),
        cmocka_unit_test(idle_slabs_expire_by_the_date_of_their_last_free),
        cmocka_unit_test(waiting_is_preferred_only_to_growing_a_large_pool_under_load),
        cmocka_unit_test(the_stranding_bound_is_used_up_and_given_back),
        cmocka_unit_test(without_sharing_each_block_has_a_slab_that_is_cached_whole),
        cmocka_unit_test(the_idle_cap_sheds_the_longest_idle),
        cmocka_unit_test(a_slab_over_the_idle_cap_spares_the_others),
        cmocka_unit_test(making_room_releases_no_more_than_it_must),
        cmocka_unit_test(a_retired_block_is_not_reused_and_its_slab_goes_back),
        cmocka_unit_test(an_exported_small_block_is_reused_and_its_slab_goes_back),
        cmocka_unit_test(the_reserve_stays_while_its_retired_bytes_fit_the_bound),
        cmocka_unit_test(a_spent_reserve_is_spared_and_then_replaced),
        cmocka_unit_test(no_slab_is_split_close_to_where_the_backend_ran_out),
        cmocka_unit_test(an_idle_slab_moves_between_pools),
        cmocka_unit_test(the_reserve_serves_every_size_outside_the_caps),
        cmocka_unit_test(forgetting_drops_one_pool_without_a_backend_call),
        cmocka_unit_test(a_backend_failure_is_passed_on_and_changes_nothing),
        cmocka_unit_test(growth_settles_for_the_least_slab),
        cmocka_unit_test(each_host_allocation_can_fail),
        cmocka_unit_test(the_validator_catches_corruption),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
