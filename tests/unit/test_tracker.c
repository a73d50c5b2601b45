/* The tracker, its timeline and the fault log. */
#include "tests/unit/support.h"
#include "tracker/fault.h"
#include "tracker/tracker.h"

static struct origin fresh_origin(enum kind kind, int device)
{
    return (struct origin){.stack = keep(sizeof(struct stack)), .kind = kind, .device = device};
}

static struct block *add(struct tracker *tracker, uint64_t key, uint64_t size,
                         const struct origin *origin)
{
    struct block *block = tracker_add(tracker, key, size, origin, 0);
    assert_non_null(block);
    return block;
}

static void assert_amount(struct amount amount, uint64_t bytes, uint64_t blocks)
{
    assert_int_equal(amount.bytes, bytes);
    assert_int_equal(amount.blocks, blocks);
}

static struct amount walk(const struct tracker *tracker)
{
    struct amount amount = {0};
    for (const struct block *block = NULL; (block = tracker_next(tracker, block));) {
        amount.bytes += block->size;
        amount.blocks++;
    }
    return amount;
}

/* ---- The tracker ---- */

TEST(kinds_are_counted_apart_and_share_the_peak_of_their_space)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin device = fresh_origin(KIND_DEVICE, 1), async = fresh_origin(KIND_ASYNC, 1);
    struct origin pinned = fresh_origin(KIND_PINNED, 1);
    assert_amount(walk(tracker), 0, 0);
    struct block *first = add(tracker, 0x1000, 5 * GIB, &device);
    add(tracker, 0x2000, 20, &async);
    add(tracker, 0x3000, 300, &pinned);
    tracker_remove(tracker, first, &stack_none, 0);
    add(tracker, 0x4000, 1, &device);
    const struct account *account = &tracker->accounts[1][KIND_DEVICE];
    assert_int_equal(account->allocations, 2);
    assert_int_equal(account->frees, 1);
    assert_int_equal(account->peak_bytes, 5 * GIB);
    assert_amount(account->live, 1, 1);
    assert_int_equal(tracker->totals[1][SPACE_GPU].peak_bytes, 5 * GIB + 20);
    assert_int_equal(tracker->totals[1][SPACE_PINNED].peak_bytes, 300);
    assert_int_equal(tracker->totals[0][SPACE_GPU].peak_bytes, 0);
    assert_amount(walk(tracker), 321, 3);
}

TEST(a_key_that_comes_back_has_a_fresh_record)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin origin = fresh_origin(KIND_DEVICE, 0);
    struct block *block = add(tracker, 0x1000, 8, &origin);
    uint64_t serial = block->serial;
    block->flags = 1;
    block->export_slot = 1;
    tracker_remove(tracker, block, &stack_none, 0);
    assert_null(tracker_find(tracker, 0x1000));
    assert_null(tracker_find(tracker, 0));
    block = add(tracker, 0x1000, 16, &origin);
    assert_ptr_equal(tracker_find(tracker, 0x1000), block);
    assert_true(block->serial > serial);
    assert_int_equal(block->flags | block->export_slot, 0);
}

TEST(one_stack_has_a_site_for_each_origin)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin base = fresh_origin(KIND_DEVICE, 0),
                  origins[] = {base, base, base, base, base, base};
    origins[1].kind = KIND_VMM;
    origins[2].device = MAX_DEVICES - 1;
    origins[3].scope = "solve";
    origins[4].size_unknown = true;
    origins[5].context = keep(1);
    for (uint64_t key = 1; key <= 2 * COUNT(origins); key++)
        add(tracker, key, 10, &origins[key % COUNT(origins)]);
    size_t sites = 0;
    for (const struct site *site = tracker->sites; site; site = site->next, sites++)
        assert_amount(site->live, 20, 2);
    assert_int_equal(sites, COUNT(origins));
}

TEST(a_context_reset_is_not_a_free)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin origin = fresh_origin(KIND_DEVICE, 0);
    tracker_remove_reset(tracker, add(tracker, 0x1000, 64, &origin), 0);
    assert_amount(tracker->sites->reset, 64, 1);
    assert_amount(tracker->sites->live, 0, 0);
    assert_int_equal(tracker->accounts[0][KIND_DEVICE].frees, 0);
    assert_null(tracker_find(tracker, 0x1000));
    assert_null(tracker_find_freed(tracker, 0x1000));
}

TEST(short_lives_are_told_from_long_ones_when_the_clock_passes_32_bits)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin origin = fresh_origin(KIND_DEVICE, 0);
    uint64_t born = UINT32_MAX - 10ULL;
    struct block *temporary = tracker_add(tracker, 1, 7, &origin, born);
    struct block *lasting = tracker_add(tracker, 2, 100, &origin, born);
    tracker_remove(tracker, temporary, &stack_none, born + TRACKER_TEMPORARY_MS);
    tracker_remove(tracker, lasting, &stack_none, born + TRACKER_TEMPORARY_MS + 1);
    assert_amount(tracker->sites->temporary, 7, 1);
}

TEST(the_freed_ring_keeps_the_latest_frees)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin origin = fresh_origin(KIND_DEVICE, 0);
    struct stack *freed_at = keep(sizeof *freed_at);
    tracker_remove(tracker, add(tracker, 1, 10, &origin), &stack_none, 0);
    tracker_remove(tracker, add(tracker, 1, 20, &origin), freed_at, 0);
    const struct freed_block *freed = tracker_find_freed(tracker, 1);
    assert_non_null(freed);
    assert_int_equal(freed->size, 20);
    assert_ptr_equal(freed->freed_at, freed_at);
    assert_ptr_equal(freed->site->origin.stack, origin.stack);
    for (uint64_t key = 2; key <= TRACKER_FREED_MEMORY; key++)
        tracker_remove(tracker, add(tracker, key, 1, &origin), &stack_none, 0);
    assert_non_null(tracker_find_freed(tracker, 1));
    tracker_remove(tracker, add(tracker, 2, 1, &origin), &stack_none, 0);
    assert_null(tracker_find_freed(tracker, 1));
}

static struct site *find_site(const struct tracker *tracker, const struct origin *origin)
{
    struct site *site = tracker->sites;
    while (site && (site->origin.stack != origin->stack || site->origin.scope != origin->scope))
        site = site->next;
    return site;
}

static void churn(struct tracker *tracker, const struct origin *origin, unsigned blocks)
{
    while (blocks--)
        tracker_remove(tracker, add(tracker, 1, 1, origin), &stack_none, 0);
}

TEST(only_sites_that_no_report_needs_are_dropped)
{
    enum { LIVE, RESET, AT_PEAK, BUSY, IDLE, RECENT, ROLES, SCOPES = 1000 };
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin origins[ROLES];
    for (int role = 0; role < ROLES; role++)
        origins[role] = fresh_origin(KIND_DEVICE, 0);
    tracker_remove(tracker, add(tracker, 2, GIB, &origins[AT_PEAK]), &stack_none, 1000);
    add(tracker, 3, 1, &origins[LIVE]);
    tracker_remove_reset(tracker, add(tracker, 4, 1, &origins[RESET]), 0);
    churn(tracker, &origins[IDLE], 1);
    struct origin scoped = origins[BUSY];
    const char *names = keep(SCOPES);
    for (scoped.scope = names; scoped.scope < names + SCOPES; scoped.scope++)
        churn(tracker, &scoped, 2);
    churn(tracker, &origins[RECENT], TRACKER_FREED_MEMORY);
    assert_int_equal(tracker_site_count(tracker), ROLES - 1 + SCOPES);

    tracker_drop_idle(tracker, 0);
    tracker_free_dropped(tracker);
    for (int role = 0; role < ROLES; role++)
        assert_int_equal(find_site(tracker, &origins[role]) != NULL, role != IDLE && role != BUSY);

    for (scoped.scope = names; scoped.scope < names + SCOPES; scoped.scope++)
        churn(tracker, &scoped, 2);
    churn(tracker, &origins[IDLE], 1);
    churn(tracker, &origins[RECENT], TRACKER_FREED_MEMORY);
    tracker_drop_idle(tracker, 1);
    tracker_free_dropped(tracker);
    assert_int_equal(tracker_site_count(tracker), ROLES - 1);
    assert_amount(find_site(tracker, &origins[BUSY])->temporary, 2UL * SCOPES, 2UL * SCOPES);
    tracker_mark_stacks(tracker);
    for (int role = 0; role < ROLES; role++)
        assert_int_equal(origins[role].stack->is_marked, role != IDLE);
}

/* Enough blocks that the table grows. Returns false if no allocation failed. */
static bool survive_host_failure(unsigned nth)
{
    enum { BLOCKS = 150 };
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin origin = fresh_origin(KIND_DEVICE, 0);
    uint64_t added = 0;
    host_failure_arm(nth);
    for (uint64_t key = 1; key <= BLOCKS; key++) {
        struct block *block = tracker_add(tracker, key, 10, &origin, 0);
        assert_ptr_equal(tracker_find(tracker, key), block);
        added += block != NULL;
    }
    bool has_failed = host_failure_disarm();
    assert_in_range(added, BLOCKS - has_failed, BLOCKS);
    assert_int_equal(tracker->incomplete, added < BLOCKS);
    assert_amount(walk(tracker), 10 * added, added);
    assert_amount(tracker->accounts[0][KIND_DEVICE].live, 10 * added, added);
    return has_failed;
}

TEST(each_host_allocation_can_fail)
{
    unsigned nth = 1;
    while (survive_host_failure(nth))
        nth++;
    assert_true(nth > 3);
}

enum { ORIGINS = 12, DEVICES = 2, KEYS = 200 };

/* Copies every site's share at each new peak, which the tracker avoids. */
struct model {
    struct origin origins[ORIGINS];
    struct amount live[ORIGINS], at_peak[ORIGINS];
    uint64_t peaks[DEVICES][SPACE_COUNT];
    struct {
        uint64_t size; /* 0 if not live */
        size_t origin;
    } blocks[KEYS];
};

static void model_mark_peak(struct model *model, int device, enum space space, bool is_forced)
{
    bool belongs[ORIGINS];
    uint64_t bytes = 0;
    for (int i = 0; i < ORIGINS; i++) {
        belongs[i] =
            model->origins[i].device == device && space_of(model->origins[i].kind) == space;
        bytes += belongs[i] ? model->live[i].bytes : 0;
    }
    if (bytes <= model->peaks[device][space] && !is_forced)
        return;
    model->peaks[device][space] = bytes;
    for (int i = 0; i < ORIGINS; i++)
        if (belongs[i])
            model->at_peak[i] = model->live[i];
}

static void toggle_block(struct tracker *tracker, struct model *model, struct random *random)
{
    size_t slot = random_below(random, KEYS), which = model->blocks[slot].origin;
    uint64_t key = (slot + 1) << 21, size = model->blocks[slot].size;
    struct block *block = tracker_find(tracker, key);
    assert_int_equal(block ? block->size : 0, size);
    if (block) {
        if (random_below(random, 10))
            tracker_remove(tracker, block, &stack_none, 0);
        else
            tracker_remove_reset(tracker, block, 0);
        model->blocks[slot].size = 0;
        model->live[which].bytes -= size;
        model->live[which].blocks--;
        return;
    }
    which = model->blocks[slot].origin = random_below(random, ORIGINS);
    /* Few sizes, so that a peak is often equalled, which must not move it. */
    size = model->blocks[slot].size = (1 + random_below(random, 4)) * GIB;
    const struct origin *origin = &model->origins[which];
    add(tracker, key, size, origin);
    model->live[which].bytes += size;
    model->live[which].blocks++;
    model_mark_peak(model, origin->device, space_of(origin->kind), false);
}

static void compare(const struct tracker *tracker, const struct model *model)
{
    struct amount all = {0};
    for (int i = 0; i < ORIGINS; i++) {
        const struct origin *origin = &model->origins[i];
        const struct site *site = origin->stack->last_site;
        enum space space = space_of(origin->kind);
        struct amount none = {0}, live = model->live[i], at_peak = model->at_peak[i];
        assert_amount(site ? site->live : none, live.bytes, live.blocks);
        assert_amount(site ? tracker_at_peak(site) : none, at_peak.bytes, at_peak.blocks);
        assert_int_equal(tracker->totals[origin->device][space].peak_bytes,
                         model->peaks[origin->device][space]);
        all.bytes += live.bytes;
        all.blocks += live.blocks;
    }
    assert_amount(walk(tracker), all.bytes, all.blocks);
}

TEST(the_peak_breakdown_equals_a_brute_force_one)
{
    static const enum kind kinds[] = {KIND_DEVICE, KIND_ASYNC, KIND_MANAGED};
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct tracker *tracker = keep(sizeof *tracker);
        struct random random = {seed};
        struct model model = {0};
        for (int i = 0; i < ORIGINS; i++)
            model.origins[i] = fresh_origin(kinds[i % COUNT(kinds)], i % DEVICES);
        for (int step = 1; step <= 5000; step++) {
            toggle_block(tracker, &model, &random);
            if (step % 700 == 0) {
                tracker_reset_peak(tracker, 1, 0);
                for (enum space space = 0; space < SPACE_COUNT; space++)
                    model_mark_peak(&model, 1, space, true);
            }
            if (step % 130 == 0)
                tracker_set_mark(tracker);
            compare(tracker, &model);
        }
    }
}

TEST(a_mark_starts_a_second_peak_and_leaves_the_first)
{
    struct tracker *tracker = keep(sizeof *tracker);
    struct origin early = fresh_origin(KIND_TENSOR, 0), late = fresh_origin(KIND_TENSOR, 0);
    add(tracker, 0x1000, 10, &early);
    tracker_remove(tracker, add(tracker, 0x2000, 900, &early), &stack_none, 0);
    tracker_set_mark(tracker);
    tracker_remove(tracker, add(tracker, 0x2000, 50, &late), &stack_none, 0);
    add(tracker, 0x2000, 20, &early);
    const struct site *first = early.stack->last_site, *second = late.stack->last_site;
    assert_amount(first->at_mark, 10, 1);
    assert_amount(tracker_at_recent_peak(first), 10, 1);
    assert_amount(tracker_at_recent_peak(second), 50, 1);
    assert_amount(tracker_at_peak(first), 910, 2);
    assert_amount(tracker_at_peak(second), 0, 0);
}

/* ---- The timeline ---- */

TEST(an_interval_keeps_its_highest_and_last_marks)
{
    struct timeline *timeline = keep(sizeof *timeline);
    timeline_record(timeline, 0, 50, 64);
    timeline_record(timeline, 0, 20, 32);
    timeline_record(timeline, 9, 5, 8);
    const struct timeline_point expected[] = {{0, 50, 64, 20}, {9, 20, 20, 5}};
    assert_int_equal(timeline->count, 2);
    assert_memory_equal(timeline->points, expected, sizeof expected);
}

TEST(the_timeline_never_loses_the_peak)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct timeline *timeline = keep(sizeof *timeline);
        struct random random = {seed};
        uint64_t now = 0, live = 0, peak = 0, peak_time = 0, most_held = 0;
        for (int step = 0; step < 20000; step++) {
            now += random_size(&random, 0, 1 + (unsigned)seed) - 1;
            live = random_size(&random, 0, 40);
            peak_time = live > peak ? now : peak_time;
            peak = live > peak ? live : peak;
            timeline_record(timeline, now, live, 2 * live);
        }
        assert_in_range(timeline->count, 1, TIMELINE_POINTS);
        const struct timeline_point *points = timeline->points, *at_peak = points;
        for (unsigned i = 0; i < timeline->count; i++) {
            assert_true(i == 0 || points[i].time_ms > points[i - 1].time_ms);
            assert_in_range(points[i].most_live, points[i].last_live, peak);
            at_peak = points[i].time_ms <= peak_time ? &points[i] : at_peak;
            most_held = points[i].most_held > most_held ? points[i].most_held : most_held;
        }
        assert_int_equal(at_peak->most_live, peak);
        assert_int_equal(most_held, 2 * peak);
        assert_int_equal(points[timeline->count - 1].last_live, live);
    }
}

/* ---- The fault log ---- */

TEST(a_repeated_fault_is_counted_and_keeps_its_first_details)
{
    struct fault_log log = {0};
    fault_record(&log, &(struct fault){.type = FAULT_DOUBLE_FREE, .address = 1});
    fault_record(&log, &(struct fault){.type = FAULT_UNKNOWN_FREE, .address = 2});
    fault_record(&log, &(struct fault){.type = FAULT_DOUBLE_FREE, .address = 3});
    fault_record(&log, &(struct fault){.type = FAULT_DOUBLE_FREE, .allocated_at = &stack_none});
    fault_record(&log, &(struct fault){.type = FAULT_OUT_OF_MEMORY, .cause = "limit"});
    fault_record(&log, &(struct fault){.type = FAULT_OUT_OF_MEMORY, .cause = "fragmentation"});
    assert_int_equal(log.count, 5);
    assert_int_equal(log.faults[0].count, 2);
    assert_int_equal(log.faults[0].address, 1);
}

TEST(a_full_fault_log_counts_what_it_omits)
{
    struct fault_log log = {0};
    for (int i = 0; i < FAULT_LOG_SIZE + 3; i++)
        fault_record(&log, &(struct fault){.stack = keep(sizeof(struct stack))});
    fault_record(&log, &(struct fault){.stack = log.faults[0].stack});
    assert_int_equal(log.count, FAULT_LOG_SIZE);
    assert_int_equal(log.omitted, 3);
    assert_int_equal(log.faults[0].count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_are_counted_apart_and_share_the_peak_of_their_space),
        cmocka_unit_test(a_key_that_comes_back_has_a_fresh_record),
        cmocka_unit_test(one_stack_has_a_site_for_each_origin),
        cmocka_unit_test(a_context_reset_is_not_a_free),
        cmocka_unit_test(short_lives_are_told_from_long_ones_when_the_clock_passes_32_bits),
        cmocka_unit_test(the_freed_ring_keeps_the_latest_frees),
        cmocka_unit_test(only_sites_that_no_report_needs_are_dropped),
        cmocka_unit_test(each_host_allocation_can_fail),
        cmocka_unit_test(the_peak_breakdown_equals_a_brute_force_one),
        cmocka_unit_test(a_mark_starts_a_second_peak_and_leaves_the_first),
        cmocka_unit_test(an_interval_keeps_its_highest_and_last_marks),
        cmocka_unit_test(the_timeline_never_loses_the_peak),
        cmocka_unit_test(a_repeated_fault_is_counted_and_keeps_its_first_details),
        cmocka_unit_test(a_full_fault_log_counts_what_it_omits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
