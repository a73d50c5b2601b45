#include "tracker/tracker.h"

#include <stdatomic.h>
#include <utlist.h>

enum { SPARE_BLOCKS = 32 };

/* uthash grows when any one chain is long, which leaves a large table either slow or mostly empty.
 * With this, and grow_by_load, it grows at a quarter more sites than buckets. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 2U

static void grow_by_load(UT_hash_table *table)
{
    if (table)
        table->noexpand = table->num_items < table->num_buckets + table->num_buckets / 4;
}

/* The fields, without the padding after them. */
#define ORIGIN_BYTES (offsetof(struct origin, size_unknown) + sizeof(bool))

static unsigned hash_origin(const struct origin *origin)
{
    return hash_word((uintptr_t)origin->stack + 3 * (uintptr_t)origin->scope +
                     5 * (uintptr_t)origin->context + origin->kind +
                     KIND_COUNT * (uint64_t)origin->device);
}

static struct trend *hold_trend(const struct origin *origin)
{
    struct trend *trend = origin->stack->trends;
    while (trend && (trend->kind != origin->kind || trend->device != origin->device))
        trend = trend->next;
    if (!trend && (trend = calloc(1, sizeof *trend))) {
        trend->kind = origin->kind;
        trend->device = origin->device;
        LL_PREPEND(origin->stack->trends, trend);
    }
    if (trend)
        trend->sites++;
    return trend;
}

static void free_site(struct site *site)
{
    if (site->trend && !--site->trend->sites) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a held trend is on the list
        LL_DELETE(site->origin.stack->trends, site->trend);
        free(site->trend);
    }
    free(site);
}

__attribute__((cold)) static struct site *add_site(struct tracker *tracker,
                                                   const struct origin *origin)
{
    struct total *total = &tracker->totals[origin->device][space_of(origin->kind)];
    if (!total->timeline)
        total->timeline = calloc(1, sizeof *total->timeline);
    struct site *site = total->timeline ? calloc(1, sizeof *site) : NULL;
    if (!site)
        return NULL;
    site->origin = *origin;
    site->total = total;
    site->account = &tracker->accounts[origin->device][origin->kind];
    grow_by_load(tracker->site_table ? tracker->site_table->hh.tbl : NULL);
    if ((site->trend = hold_trend(origin)))
        HASH_ADD_BYHASHVALUE(hh, tracker->site_table, origin, ORIGIN_BYTES, hash_origin(origin),
                             site);
    if (!site->hh.tbl) {
        free_site(site);
        return NULL;
    }
    site->next = tracker->sites;
    atomic_signal_fence(memory_order_release);
    tracker->sites = site;
    return site;
}

/* By value, so that the caller's origin can stay in registers. */
__attribute__((noinline)) static struct site *look_up_site(struct tracker *tracker,
                                                           struct origin origin)
{
    struct site *site;
    HASH_FIND_BYHASHVALUE(hh, tracker->site_table, &origin, ORIGIN_BYTES, hash_origin(&origin),
                          site);
    return origin.stack->last_site = site ? site : add_site(tracker, &origin);
}

static struct site *site_of(struct tracker *tracker, const struct origin *origin)
{
    struct site *site = origin->stack->last_site;
    if (__builtin_expect(
            site && site->origin.kind == origin->kind && site->origin.scope == origin->scope &&
                site->origin.device == origin->device && site->origin.context == origin->context &&
                site->origin.size_unknown == origin->size_unknown,
            1))
        return site;
    return look_up_site(tracker, *origin);
}

/* A new peak only advances a number. Each site saves its share when it next changes, so the
 * breakdown is exact without a walk over the sites. */
static void save_peak_share(struct site *site, const struct total *total)
{
    if (site->peak_number == total->recent_number)
        return;
    if (site->peak_number < total->peak_number)
        site->at_peak = site->live;
    site->at_recent_peak = site->live;
    site->peak_number = total->recent_number;
}

struct amount tracker_at_peak(const struct site *site)
{
    return site->peak_number >= site->total->peak_number ? site->at_peak : site->live;
}

struct amount tracker_at_recent_peak(const struct site *site)
{
    return site->peak_number == site->total->recent_number ? site->at_recent_peak : site->live;
}

static void note_recent_peak(struct total *total)
{
    total->recent_peak_bytes = total->live_bytes;
    total->recent_number++;
}

static void note_peak(struct total *total, uint64_t time_ms)
{
    note_recent_peak(total);
    total->peak_bytes = total->live_bytes;
    total->peak_time_ms = time_ms;
    total->peak_number = total->recent_number;
}

static void check_peak(struct total *total, uint64_t time_ms)
{
    if (total->live_bytes <= total->recent_peak_bytes)
        return;
    if (total->live_bytes > total->peak_bytes)
        note_peak(total, time_ms);
    else
        note_recent_peak(total);
}

void tracker_set_mark(struct tracker *tracker)
{
    for (struct site *site = tracker->sites; site; site = site->next) {
        site->at_mark = site->live;
        note_recent_peak(site->total);
    }
}

static void record_time(struct total *total, uint64_t time_ms)
{
    uint64_t held = total->held_bytes > total->live_bytes ? total->held_bytes : total->live_bytes;
    timeline_record(total->timeline, time_ms, total->live_bytes, held);
}

static void amount_add(struct amount *amount, uint64_t bytes)
{
    amount->bytes += bytes;
    amount->blocks++;
}

static void amount_subtract(struct amount *amount, uint64_t bytes)
{
    amount->bytes -= bytes;
    amount->blocks--;
}

static void count_allocation(const struct block *block, uint64_t time_ms)
{
    struct site *site = block->site;
    struct account *account = site->account;
    struct total *total = site->total;
    save_peak_share(site, total);
    amount_add(&site->live, block->size);
    amount_add(&account->live, block->size);
    account->allocations++;
    if (account->live.bytes > account->peak_bytes)
        account->peak_bytes = account->live.bytes;
    total->live_bytes += block->size;
    check_peak(total, time_ms);
    record_time(total, time_ms);
}

static struct block *new_block(struct tracker *tracker)
{
    struct block *block = tracker->spare_blocks;
    if (!block)
        return malloc(sizeof *block);
    tracker->spare_blocks = block->next_spare;
    tracker->spare_count--;
    return block;
}

static void recycle_block(struct tracker *tracker, struct block *block)
{
    if (tracker->spare_count >= SPARE_BLOCKS) {
        free(block);
        return;
    }
    block->next_spare = tracker->spare_blocks;
    tracker->spare_blocks = block;
    tracker->spare_count++;
}

struct block *tracker_add(struct tracker *tracker, uint64_t key, uint64_t size,
                          const struct origin *origin, uint64_t time_ms)
{
    struct site *site = site_of(tracker, origin);
    struct block *block = site ? new_block(tracker) : NULL;
    if (!block || !table_add(&tracker->blocks, key, block)) {
        free(block);
        tracker->incomplete = true;
        return NULL;
    }
    block->key = key;
    block->size = size;
    block->site = site;
    block->serial = ++tracker->last_serial;
    block->range = NULL;
    block->export_slot = 0;
    block->flags = 0;
    block->born_ms = (uint32_t)time_ms;
    count_allocation(block, time_ms);
    trend_add(site->trend, size, origin->thread, time_ms);
    return block;
}

void tracker_resize(struct block *block, uint64_t size, uint64_t time_ms)
{
    struct site *site = block->site;
    uint64_t more = size - block->size;
    save_peak_share(site, site->total);
    block->size = size;
    site->live.bytes += more;
    site->account->live.bytes += more;
    site->total->live_bytes += more;
    check_peak(site->total, time_ms);
    trend_subtract(site->trend, -more, 0, time_ms);
}

struct block *tracker_find(const struct tracker *tracker, uint64_t key)
{
    const struct block_slot *slot = table_slot(&tracker->blocks, key);
    return slot ? slot->block : NULL;
}

struct block *tracker_next(const struct tracker *tracker, const struct block *block)
{
    return table_previous(&tracker->blocks, block ? block->key : 0);
}

static void drop(struct tracker *tracker, struct block *block, uint64_t time_ms)
{
    struct site *site = block->site;
    struct total *total = site->total;
    save_peak_share(site, total);
    amount_subtract(&site->live, block->size);
    amount_subtract(&site->account->live, block->size);
    total->live_bytes -= block->size;
    trend_subtract(site->trend, block->size, 1, time_ms);
    record_time(total, time_ms);
    table_remove(&tracker->blocks, block->key);
    recycle_block(tracker, block);
}

void tracker_remove(struct tracker *tracker, struct block *block, struct stack *freed_at,
                    uint64_t time_ms)
{
    struct site *site = block->site;
    site->account->frees++;
    activity.frees += !kind_is_object(site->origin.kind);
    /* Registering a GL object again is costly however long it was held. */
    if ((int32_t)((uint32_t)time_ms - block->born_ms) <= TRACKER_TEMPORARY_MS ||
        site->origin.kind == KIND_GL)
        amount_add(&site->temporary, block->size);
    tracker->freed[tracker->freed_count++ % TRACKER_FREED_MEMORY] =
        (struct freed_block){block->key, block->size, site, freed_at};
    drop(tracker, block, time_ms);
}

void tracker_remove_reset(struct tracker *tracker, struct block *block, uint64_t time_ms)
{
    amount_add(&block->site->reset, block->size);
    drop(tracker, block, time_ms);
}

const struct freed_block *tracker_find_freed(const struct tracker *tracker, uint64_t key)
{
    for (uint64_t age = 1; age <= tracker->freed_count && age <= TRACKER_FREED_MEMORY; age++) {
        const struct freed_block *freed =
            &tracker->freed[(tracker->freed_count - age) % TRACKER_FREED_MEMORY];
        if (freed->key == key)
            return freed;
    }
    return NULL;
}

void tracker_reset_peak(struct tracker *tracker, int device, uint64_t time_ms)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        tracker->accounts[device][kind].peak_bytes = tracker->accounts[device][kind].live.bytes;
    for (int space = 0; space < SPACE_COUNT; space++)
        note_peak(&tracker->totals[device][space], time_ms);
}

static size_t remembered_frees(const struct tracker *tracker)
{
    return tracker->freed_count < TRACKER_FREED_MEMORY ? tracker->freed_count
                                                       : TRACKER_FREED_MEMORY;
}

static bool is_idle(const struct site *site)
{
    return !site->is_recent && !site->live.blocks && !site->reset.blocks &&
           !tracker_at_peak(site).blocks && !site->at_mark.blocks &&
           !tracker_at_recent_peak(site).blocks;
}

/* The number of bits in its count of short-lived blocks. */
static int busyness(const struct site *site)
{
    return site->temporary.blocks ? 64 - __builtin_clzll(site->temporary.blocks) : 0;
}

static int least_busyness_spared(const struct tracker *tracker, size_t spared)
{
    size_t counts[64 + 1] = {0};
    for (const struct site *site = tracker->sites; site; site = site->next)
        counts[busyness(site)] += is_idle(site);
    int level = 64;
    for (; level > 0 && counts[level] <= spared; level--)
        spared -= counts[level];
    return level + 1;
}

static void drop_sites(struct tracker *tracker, size_t spared, bool with_scope)
{
    int least = least_busyness_spared(tracker, spared);
    struct site *dropped_before = tracker->dropped_sites;
    for (struct site **link = &tracker->sites, *site; (site = *link);) {
        if (!is_idle(site) || busyness(site) >= least ||
            (site->origin.scope != NULL) != with_scope) {
            link = &site->next;
            continue;
        }
        *link = site->next;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every listed site is in the table
        HASH_DELETE(hh, tracker->site_table, site);
        site->origin.stack->last_site = NULL;
        site->next_dropped = tracker->dropped_sites;
        tracker->dropped_sites = site;
    }
    for (const struct site *site = tracker->dropped_sites; with_scope && site != dropped_before;
         site = site->next_dropped) {
        struct origin origin = site->origin;
        origin.scope = NULL;
        struct site *heir = site->temporary.blocks ? site_of(tracker, &origin) : NULL;
        if (heir) {
            heir->temporary.bytes += site->temporary.bytes;
            heir->temporary.blocks += site->temporary.blocks;
        }
    }
}

void tracker_drop_idle(struct tracker *tracker, size_t spared)
{
    for (struct site *site = tracker->sites; site; site = site->next)
        site->is_recent = false;
    for (size_t i = 0; i < remembered_frees(tracker); i++)
        tracker->freed[i].site->is_recent = true;
    drop_sites(tracker, spared, true);
    drop_sites(tracker, spared, false);
}

void tracker_free_dropped(struct tracker *tracker)
{
    for (struct site *site; (site = tracker->dropped_sites);) {
        tracker->dropped_sites = site->next_dropped;
        free_site(site);
    }
}

void tracker_mark_stacks(const struct tracker *tracker)
{
    for (const struct site *site = tracker->sites; site; site = site->next) {
        stack_mark(site->origin.stack);
        stack_mark(kind_is_tensor(site->origin.kind) ? site->origin.native : NULL);
    }
    for (size_t i = 0; i < remembered_frees(tracker); i++)
        stack_mark(tracker->freed[i].freed_at);
}
