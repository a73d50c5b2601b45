#include "report/snapshot.h"

#include "report/io/scratch.h"

#include <utlist.h>

/* The slab map is a picture, so it need not be whole. */
enum { MAX_SLABS = 1024, MAX_RUNS = 50000 };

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

void snapshot_add_tracker(struct snapshot *snapshot, const struct tracker *tracker)
{
    for (enum space space = 0; space < SPACE_COUNT; space++)
        for (int device = 0; device < MAX_DEVICES; device++)
            add_total(snapshot, tracker, device, space);
    for (const struct site *site = tracker->sites; site; site = site->next) {
        struct site_copy *copy = scratch_take(sizeof *copy);
        if (!copy)
            break;
        *copy = (struct site_copy){.origin = site->origin,
                                   .live = site->live,
                                   .at_peak = tracker_at_peak(site),
                                   .temporary = site->temporary,
                                   .reset = site->reset};
        LL_PREPEND(snapshot->sites, copy);
    }
    snapshot->incomplete |= tracker->incomplete;
}

void snapshot_add_faults(struct snapshot *snapshot, const struct fault_log *log)
{
    snapshot->faults_omitted = log->omitted;
    for (unsigned i = log->count; i-- > 0;) {
        struct fault_row *row = scratch_take(sizeof *row);
        if (!row)
            return;
        row->fault = log->faults[i];
        LL_PREPEND(snapshot->faults, row);
    }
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

void snapshot_add_pool(struct snapshot *snapshot, enum kind kind, int device,
                       const struct pool_group *group, uint64_t saved_us, bool with_slabs)
{
    struct pool_row *row = group->stats.acquired ? scratch_take(sizeof *row) : NULL;
    if (!row)
        return;
    *row = (struct pool_row){.kind = kind,
                             .device = device,
                             .stats = group->stats,
                             .max_idle = group->max_idle,
                             .max_shared = group->max_shared,
                             .saved_us = saved_us};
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
