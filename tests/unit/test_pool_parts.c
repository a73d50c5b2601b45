/* The range index, a slab's look-ups and the directory. */
#include "tests/unit/pool_rig.h"

static struct range *insert(struct range_index *index, uint64_t size)
{
    struct range *range = keep(sizeof *range);
    range->size = size;
    range_index_insert(index, range);
    return range;
}

static size_t checked_count(const struct range_index *index)
{
    size_t count = 0;
    assert_true(range_index_check(index, &count));
    return count;
}

TEST(index_offers_the_smallest_class_that_fits)
{
    struct range_index *index = keep(sizeof *index);
    assert_null(range_index_find(index, 512));
    struct range *huge = insert(index, POOL_LARGEST_REQUEST), *small = insert(index, 4 * KIB);
    struct range *large = insert(index, 5 * GIB);
    assert_ptr_equal(range_index_find(index, 512), small);
    assert_ptr_equal(range_index_find(index, 4 * KIB + 512), large);
    assert_ptr_equal(range_index_find(index, 5 * GIB + 512), huge);
    range_index_remove(index, huge);
    assert_null(range_index_find(index, 5 * GIB + 512));
    assert_int_equal(checked_count(index), 2);
}

TEST(index_finds_an_exact_size_among_its_own_class)
{
    struct range_index *index = keep(sizeof *index);
    struct range *exact = insert(index, GIB + 1024);
    insert(index, GIB + 512);
    insert(index, GIB + 2048);
    assert_ptr_equal(range_index_find(index, GIB + 1024), exact);
}

TEST(index_agrees_with_a_list)
{
    static struct range ranges[200];
    struct range_index *index = keep(sizeof *index);
    struct random random = {1};
    size_t count = 0;
    for (int step = 0; step < 5000; step++) {
        struct range *range = &ranges[random_below(&random, COUNT(ranges))];
        if (range->size) {
            range_index_remove(index, range);
            range->size = 0;
            count--;
        } else {
            range->size = 512 * random_size(&random, 0, step % 2 ? 8 : 39);
            range_index_insert(index, range);
            count++;
        }
        assert_int_equal(checked_count(index), count);
        /* A good fit may pass over a range that is less than one class larger. */
        uint64_t size = 512 * random_size(&random, 0, 39), sure = UINT64_MAX;
        for (size_t i = 0; i < COUNT(ranges); i++)
            if (ranges[i].size >= size + size / RANGE_INDEX_STEPS && ranges[i].size < sure)
                sure = ranges[i].size;
        const struct range *found = range_index_find(index, size);
        if (found)
            assert_in_range(found->size, size,
                            sure == UINT64_MAX ? sure : sure + sure / RANGE_INDEX_STEPS);
        else
            assert_int_equal(sure, UINT64_MAX);
    }
}

enum { CROWD = 600 };

/* Fills a fresh reserve from its base, with far more blocks than a look-up should walk over. */
static struct slab *crowd(struct rig *rig, struct range *blocks[CROWD], struct random *random)
{
    assert_int_equal(pool_reserve(&rig->pool, 8 * GIB), POOL_OK);
    for (int i = 0; i < CROWD; i++)
        blocks[i] = rig_allocate(rig, random_size(random, 0, 19));
    return blocks[0]->slab;
}

TEST(slab_finds_the_start_below_across_a_wide_gap)
{
    struct rig *rig = rig_create(0, 0, 0);
    struct range *blocks[CROWD];
    struct slab *slab = crowd(rig, blocks, &(struct random){1});
    uint64_t last = slab->base + slab->size - 1;
    for (int i = CROWD - 1; i >= 0; i--) {
        assert_int_equal(slab_start_below(slab, last), blocks[i]->address);
        pool_free(blocks[i]);
    }
    assert_int_equal(slab_start_below(slab, last), 0);
}

TEST(slab_look_ups_work_without_host_memory)
{
    struct rig *rig = rig_create(0, 0, 0);
    struct range *blocks[CROWD];
    struct slab *slab = crowd(rig, blocks, &(struct random){2});
    for (int i = 0; i < CROWD; i++) {
        host_failure_arm(1);
        uint64_t start = slab_start_below(slab, blocks[i]->address + blocks[i]->size - 1);
        host_failure_disarm();
        assert_int_equal(start, blocks[i]->address);
    }
    assert_null(slab->map);
}

TEST(slab_agrees_with_a_list)
{
    struct rig *rig = rig_create(0, 0, 0);
    struct range *blocks[CROWD];
    struct random random = {3};
    struct slab *slab = crowd(rig, blocks, &random);
    for (int step = 0; step < 10000; step++) {
        struct range **block = &blocks[random_below(&random, CROWD)];
        pool_free(*block);
        assert_int_equal(rig_try(&rig->pool, random_size(&random, 0, 23), 0, block), POOL_OK);
        uint64_t address = slab->base + random_size(&random, 0, 30) - 1, expected = 0;
        for (int i = 0; i < CROWD; i++)
            if (blocks[i]->address <= address && blocks[i]->address > expected)
                expected = blocks[i]->address;
        assert_int_equal(slab_start_below(slab, address), expected);
    }
    assert_non_null(slab->map);
    rig_validate(rig);
}

TEST(the_validator_catches_a_wrong_map)
{
    struct rig *rig = rig_create(0, 0, 0);
    struct range *blocks[CROWD];
    struct slab *slab = crowd(rig, blocks, &(struct random){4});
    slab_start_below(slab, slab->base + slab->size - 1);
    rig_validate(rig);
    slab_clear_start(slab, blocks[7]->address);
    assert_non_null(pool_group_check(&rig->group));
}

static struct slab *add(struct directory *directory, uint64_t base, uint64_t size)
{
    struct slab *slab = keep(sizeof *slab);
    slab->base = base;
    slab->size = size;
    assert_true(directory_add(directory, slab));
    return slab;
}

static void assert_gap(const struct directory *directory, uint64_t address, uint64_t low,
                       uint64_t high)
{
    uint64_t found_low, found_high;
    assert_null(directory_find(directory, address));
    directory_gap(directory, address, &found_low, &found_high);
    assert_int_equal(found_low, low);
    assert_int_equal(found_high, high);
}

TEST(directory_knows_the_edges_and_the_gaps)
{
    struct directory *directory = keep(sizeof *directory);
    assert_gap(directory, 5, 0, UINT64_MAX);
    struct slab *high = add(directory, 3000, 500), *low = add(directory, 1000, 500);
    assert_ptr_equal(directory_find(directory, 1000), low);
    assert_ptr_equal(directory_find(directory, 3499), high);
    assert_gap(directory, 999, 0, 1000);
    assert_gap(directory, 1500, 1500, 3000);
    assert_gap(directory, 3500, 3500, UINT64_MAX);
}

TEST(directory_grows_and_shrinks_in_any_order)
{
    enum { SLABS = 1000, SCRAMBLE = 387 };
    struct directory *directory = keep(sizeof *directory);
    struct slab *slabs[SLABS];
    for (uint64_t i = 0; i < SLABS; i++)
        slabs[i] = add(directory, GIB + i * SCRAMBLE % SLABS * MIB, MIB);
    for (size_t i = 0; i < SLABS; i += 2)
        directory_remove(directory, slabs[i]);
    for (size_t i = 0; i < SLABS; i++)
        assert_ptr_equal(directory_find(directory, slabs[i]->base + 7), i % 2 ? slabs[i] : NULL);
}

TEST(directory_tells_two_slabs_with_one_base_apart)
{
    struct directory *directory = keep(sizeof *directory);
    struct slab *lost = add(directory, GIB, MIB), *fresh = add(directory, GIB, MIB);
    assert_ptr_equal(directory_find(directory, GIB), fresh);
    directory_remove(directory, lost);
    assert_ptr_equal(directory_find(directory, GIB), fresh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(index_offers_the_smallest_class_that_fits),
        cmocka_unit_test(index_finds_an_exact_size_among_its_own_class),
        cmocka_unit_test(index_agrees_with_a_list),
        cmocka_unit_test(slab_finds_the_start_below_across_a_wide_gap),
        cmocka_unit_test(slab_look_ups_work_without_host_memory),
        cmocka_unit_test(slab_agrees_with_a_list),
        cmocka_unit_test(the_validator_catches_a_wrong_map),
        cmocka_unit_test(directory_knows_the_edges_and_the_gaps),
        cmocka_unit_test(directory_grows_and_shrinks_in_any_order),
        cmocka_unit_test(directory_tells_two_slabs_with_one_base_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
