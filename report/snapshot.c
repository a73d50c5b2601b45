#include "report/snapshot.h"

#include "report/io/scratch.h"

#include <utlist.h>

/* The slab map is a picture, so it need not be whole. */
enum { MAX_SLABS = 1024, MAX_RUNS = 50000 };

/* So is the chart of sites over time. */
enum { MAX_HISTORIES = 2048, HISTORY_RESOLUTION = 1024 };

static void add_total(struct snapshot *snapshot, const struct tracker *tracker, int device,
                      enum space space)
{
    const struct total *total = &tracker->totals[device][space];
    struct total_row *row = total->timeline ? scratch_take(sizeof *row) : NULL;
    if (!row)
        return;
    *row = (struct total_row){.space = space,
                              .device = device,
                              .total = *total,
                              .limit_bytes = UINT64_MAX,
                              .capacity_bytes = UINT64_MAX};
    row->total.timeline = scratch_take(sizeof *total->timeline);
    if (row->total.timeline)
        *row->total.timeline = *total->timeline;
    LL_APPEND(snapshot->totals, row);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        const struct account *account = &tracker->accounts[device][kind];
        if (space_of(kind) != space || !account->allocations)
            continue;
        row->allocations += account->allocations;
        row->frees += account->frees;
        struct memory_row *memory = scratch_take(sizeof *memory);
        if (!memory)
            return;
        *memory = (struct memory_row){.kind = kind, .device = device, .account = *account};
        LL_APPEND(snapshot->memory, memory);
    }
}

static void add_history(struct site_copy *copy, const struct site *site, unsigned *budget)
{
    float floors[TREND_WINDOWS] = {0}, highest = 0;
    if (!*budget || site->origin.kind > KIND_GL)
        return;
    for (unsigned i = trend_floors(site->trend, floors); i--;)
        highest = floors[i] > highest ? floors[i] : highest;
    if (highest * HISTORY_RESOLUTION > (float)site->total->peak_bytes &&
        (copy->floors = scratch_take(sizeof floors))) {
        memcpy(copy->floors, floors, sizeof floors);
        --*budget;
    }
}

static struct site_copy *copy_sites(const struct tracker *tracker)
{
    static unsigned number;
    struct site_copy *copies = NULL, *copy;
    unsigned budget = MAX_HISTORIES;
    number++;
    for (const struct site *site = tracker->sites; site && (copy = scratch_take(sizeof *copy));
         site = site->next) {
        struct trend *trend = site->trend;
        struct amount held = site->reset.blocks ? trend->last.live : trend->live;
        struct repetition made = trend_repetition(trend, held);
        *copy = (struct site_copy){.origin = site->origin,
                                   .live = site->live,
                                   .at_peak = tracker_at_peak(site),
                                   .temporary = site->temporary,
                                   .reset = site->reset,
                                   .at_mark = site->at_mark,
                                   .at_recent_peak = tracker_at_recent_peak(site),
                                   .waiting = site->waiting,
                                   .held_blocks = held.blocks,
                                   .repeats = repetition_is_endless(&made, trend->kind)};
        if (trend->snapshot_number != number) {
            trend->snapshot_number = number;
            copy->growth = trend_growth(trend);
            add_history(copy, site, &budget);
            if (trend->live.blocks && trend->kind < KIND_CONTEXT &&
                (copy->repetition = scratch_take(sizeof made)))
                *copy->repetition = trend_repetition(trend, trend->live);
        }
        LL_PREPEND(copies, copy);
    }
    return copies;
}

void snapshot_add_tracker(struct snapshot *snapshot, const struct tracker *tracker)
{
    for (enum space space = 0; space < SPACE_OBJECT; space++)
        for (int device = 0; device < MAX_DEVICES; device++)
            add_total(snapshot, tracker, device, space);
    snapshot->window_count = trend_window_times(snapshot->window_times_ms);
    snapshot->waiting = tracker->waiting;
    snapshot->sites = copy_sites(tracker);
    snapshot->incomplete |= tracker->incomplete;
}

void snapshot_add_objects(struct snapshot *snapshot, const struct tracker *objects)
{
    snapshot->object_sites = copy_sites(objects);
    snapshot->incomplete |= objects->incomplete;
}

void snapshot_add_tensors(struct snapshot *snapshot, const struct tracker *tensors,
                          const bool has_lost[KIND_COUNT])
{
    snapshot->tensor_sites = copy_sites(tensors);
    for (struct site_copy **link = &snapshot->tensor_sites; *link;)
        if (has_lost[(*link)->origin.kind])
            *link = (*link)->next;
        else
            link = &(*link)->next;
    for (int device = 0; device < MAX_DEVICES; device++)
        for (enum kind kind = KIND_TENSOR; kind < KIND_COUNT; kind++) {
            const struct account *account = &tensors->accounts[device][kind];
            struct cache_row *row =
                account->allocations && !has_lost[kind] ? scratch_take(sizeof *row) : NULL;
            if (!row)
                continue;
            *row = (struct cache_row){.framework = kind == KIND_TENSOR ? "PyTorch" : "CuPy",
                                      .device = device,
                                      .kind = kind,
                                      .account = *account};
            LL_APPEND(snapshot->caches, row);
        }
}

void snapshot_add_footprint(struct snapshot *snapshot, const struct footprint_row *row)
{
    struct footprint_row *copy = row->peak.bytes ? scratch_take(sizeof *copy) : NULL;
    if (copy) {
        *copy = *row;
        LL_APPEND(snapshot->footprints, copy);
    }
}

void snapshot_add_fault(struct snapshot *snapshot, const struct fault *fault)
{
    struct fault_row *row = scratch_take(sizeof *row);
    if (row) {
        row->fault = *fault;
        LL_PREPEND(snapshot->faults, row);
    }
}

void snapshot_add_faults(struct snapshot *snapshot, const struct fault_log *log)
{
    snapshot->faults_omitted = log->omitted;
    for (unsigned i = log->count; i-- > 0;)
        snapshot_add_fault(snapshot, &log->faults[i]);
}

/* Counts the slab's runs of used bytes, and lists them if runs is not NULL. */
static size_t list_runs(const struct slab *slab, struct used_run *runs)
{
    size_t count = 0;
    for (const struct range *range = slab->lowest; range; range = range->above) {
        if (range->state == RANGE_FREE)
            continue;
        bool starts = !range->below || range->below->state == RANGE_FREE;
        count += starts;
        if (runs && starts)
            runs[count - 1].offset = range->address - slab->base;
        if (runs && count)
            runs[count - 1].bytes += range->size;
    }
    return count;
}

static void add_slabs(struct pool_row *pool, const struct pool_group *group)
{
    struct slab_row **end = &pool->slabs;
    size_t slabs = 0, runs = 0;
    for (size_t i = 0; i < group->directory->count; i++) {
        const struct slab *slab = group->directory->entries[i].slab;
        if (slab->pool->group != group)
            continue;
        bool has_room = ++slabs <= MAX_SLABS && runs <= MAX_RUNS;
        size_t count = has_room ? list_runs(slab, NULL) : 0;
        runs += count;
        struct slab_row *row = has_room && runs <= MAX_RUNS
                                   ? scratch_take(sizeof *row + count * sizeof *row->runs)
                                   : NULL;
        if (!row) {
            pool->slabs_omitted++;
            continue;
        }
        row->address = slab->base;
        row->bytes = slab->size;
        row->run_count = list_runs(slab, row->runs);
        *end = row;
        end = &row->next;
    }
}

/* A pair of driver calls costs about twice the fastest allocation seen. A process's first ones can
 * take a hundred times too long, so what is usual for a small one is the ceiling. The cost rises
 * with size and contention, and part of it may overlap work on the GPU. */
static struct saving estimate_saving(enum kind kind, const struct pool_stats *stats,
                                     uint64_t fastest_ns)
{
    enum { USUAL_DEVICE_NS = 100000, USUAL_PINNED_NS = 1000000, SPREAD = 4, PACKED_US = 10 };
    uint64_t usual_ns = kind == KIND_PINNED ? USUAL_PINNED_NS : USUAL_DEVICE_NS;
    uint64_t us_per_mib = kind == KIND_PINNED ? 1000 : 2;
    uint64_t likely_us =
        stats->mapping_hits * (2 * fastest_ns < usual_ns ? 2 * fastest_ns : usual_ns) / 1000;
    return (struct saving){likely_us / SPREAD, likely_us,
                           stats->mapping_hits * usual_ns / 1000 * SPREAD +
                               stats->hits * PACKED_US + (stats->hit_bytes >> 20) * us_per_mib};
}

void snapshot_add_pool(struct snapshot *snapshot, enum kind kind, int device,
                       const struct pool_group *group, uint64_t fastest_ns, bool with_slabs)
{
    struct pool_row *row = group->stats.acquired ? scratch_take(sizeof *row) : NULL;
    if (!row)
        return;
    *row = (struct pool_row){.kind = kind,
                             .device = device,
                             .stats = group->stats,
                             .max_idle = group->max_idle,
                             .max_shared = group->max_shared,
                             .saved = estimate_saving(kind, &group->stats, fastest_ns)};
    LL_APPEND(snapshot->pools, row);
    if (with_slabs)
        add_slabs(row, group);
}

void snapshot_add_text(struct text_row **list, const char *name, const char *text)
{
    struct text_row *row = scratch_take(sizeof *row);
    if (!row || !(row->text = scratch_copy(text, strlen(text))))
        return;
    row->name = name;
    LL_APPEND(*list, row);
}
