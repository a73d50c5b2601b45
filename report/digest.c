#include "report/digest.h"

#include "report/io/scratch.h"
#include "report/io/strings.h"
#include "report/rows.h"
#include "report/symbols/known.h"
#include "report/symbols/wrappers.h"

#include <utlist.h>

enum { CHURN_CANDIDATES = 20000, CHURN_ROWS = 20, HISTORY_ROWS = 6, WRAPPER_SAMPLE = 2000 };
enum { SUMMARY_ROWS = 10 };

struct site_row *digest_holders(struct snapshot *snapshot, enum space space, int device)
{
    struct site_list list = {0};
    for (struct site_copy *site = snapshot->sites; site; site = site->next)
        if (site->live.blocks && space_of(site->origin.kind) == space &&
            site->origin.device == device) {
            struct site_row row = row_of(snapshot, site, site->live);
            rows_add(&list, row);
        }
    return rows_by_bytes(&list);
}

static void add_library_share(struct snapshot *snapshot, const struct site_row *site)
{
    const char *library = site_library(site);
    struct library_row *row = snapshot->peak_by_library;
    while (row && !(site_is_in(site, row->space, row->device) && same_text(row->library, library)))
        row = row->next;
    if (!row) {
        if (!(row = scratch_take(sizeof *row)))
            return;
        *row = (struct library_row){snapshot->peak_by_library, space_of(site->origin.kind),
                                    site->origin.device, library, 0};
        snapshot->peak_by_library = row;
    }
    row->bytes += site->amount.bytes;
}

static int by_share(const struct library_row *one, const struct library_row *other)
{
    return larger_first(one->bytes, other->bytes);
}

static void digest_peak(struct snapshot *snapshot)
{
    struct site_list list = {0};
    for (struct site_copy *site = snapshot->sites; site; site = site->next)
        if (site->at_peak.bytes) {
            struct site_row row = row_of(snapshot, site, site->at_peak);
            rows_add(&list, row);
            add_library_share(snapshot, &row);
        }
    snapshot->peak = rows_by_bytes(&list);
    LL_SORT(snapshot->peak_by_library, by_share);
}

static int by_temporary_blocks(const struct site_copy *one, const struct site_copy *other)
{
    return larger_first(one->temporary.blocks, other->temporary.blocks);
}

/* One line can have thousands of stacks, so they are joined by line, under the busiest. */
static void digest_churn(struct snapshot *snapshot)
{
    struct site_list list = {0};
    unsigned count = 0;
    LL_SORT(snapshot->sites, by_temporary_blocks);
    for (struct site_copy *site = snapshot->sites; site && site->temporary.blocks;
         site = site->next)
        if (count++ < CHURN_CANDIDATES || site->origin.kind == KIND_GL) {
            struct site_row row = row_of(snapshot, site, site->temporary);
            row.key = resolved_telling_part(&row.resolved);
            rows_add(&list, row);
        }
    snapshot->churn = rows_by_blocks(&list);
    count = 0;
    for (struct site_row **link = &snapshot->churn; *link;)
        if ((*link)->amount.blocks > 1 && (count++ < CHURN_ROWS || (*link)->origin.kind == KIND_GL))
            link = &(*link)->next;
        else
            *link = (*link)->next;
}

static bool same_fault(const struct fault_row *one, const struct fault_row *other)
{
    return one->fault.type == other->fault.type && one->fault.cause == other->fault.cause &&
           resolved_equal(&one->resolved, &other->resolved) &&
           resolved_equal(&one->allocated_at, &other->allocated_at);
}

static void digest_faults(struct snapshot *snapshot)
{
    for (struct fault_row **link = &snapshot->faults, *row; (row = *link);) {
        row->resolved = resolve_stack(row->fault.stack, snapshot->stack_depth);
        row->allocated_at = resolve_stack(row->fault.allocated_at, snapshot->stack_depth);
        row->freed_at = resolve_stack(row->fault.freed_at, snapshot->stack_depth);
        struct fault_row *first = snapshot->faults;
        while (first != row && !same_fault(first, row))
            first = first->next;
        if (first == row) {
            link = &row->next;
        } else {
            first->fault.count += row->fault.count;
            *link = row->next;
        }
    }
}

static void digest_floors(struct snapshot *snapshot)
{
    struct site_list list = {0};
    for (struct site_copy *site = snapshot->sites; site; site = site->next) {
        if (!site->floors)
            continue;
        struct site_row row = row_of(snapshot, site, (struct amount){0});
        row.key = resolved_telling_part(&row.resolved);
        row.origin.scope = NULL;
        row.floors = site->floors;
        rows_add(&list, row);
    }
    for (struct site_row *row = list.rows; row; row = row->next)
        for (int i = 0; i < TREND_WINDOWS; i++)
            if ((uint64_t)row->floors[i] > row->amount.bytes)
                row->amount.bytes = (uint64_t)row->floors[i];
    uint8_t counts[MAX_DEVICES][SPACE_COUNT] = {0};
    snapshot->history = rows_by_bytes(&list);
    for (struct site_row **link = &snapshot->history, *row; (row = *link);) {
        uint8_t *count = &counts[row->origin.device][space_of(row->origin.kind)];
        if (*count == HISTORY_ROWS) {
            *link = row->next;
        } else {
            ++*count;
            link = &row->next;
        }
    }
}

static int by_wait(const struct site_row *one, const struct site_row *other)
{
    return larger_first(one->waiting.ns, other->waiting.ns);
}

static void digest_waits(struct snapshot *snapshot)
{
    struct site_list list = {0};
    unsigned count = 0;
    for (struct site_copy *site = snapshot->sites; site && count < CHURN_CANDIDATES;
         site = site->next)
        if (site->waiting.frees) {
            struct site_row row = row_of(snapshot, site, (struct amount){0, site->waiting.frees});
            row.key = resolved_telling_part(&row.resolved);
            row.waiting = site->waiting;
            rows_add(&list, row);
            count++;
        }
    LL_SORT(list.rows, by_wait);
    snapshot->waits = list.rows;
    for (count = 1; list.rows; list.rows = list.rows->next)
        if (count++ == CHURN_ROWS)
            list.rows->next = NULL;
}

void digest_wrappers(struct snapshot *snapshot)
{
    const struct resolved_stack **stacks = scratch_take(WRAPPER_SAMPLE * sizeof *stacks);
    for (enum kind kind = 0; stacks && !kind_is_object(kind); kind++) {
        unsigned count = 0;
        for (struct site_copy *site = snapshot->sites; site && count < WRAPPER_SAMPLE;
             site = site->next) {
            const struct resolved_stack *stack =
                site->origin.kind == kind ? site_stack(snapshot, site) : NULL;
            if (stack && stack->count && !owner_of_library(frame_library(stack->frames[0])))
                stacks[count++] = stack;
        }
        wrappers_fold(stacks, count);
    }
}

static const struct site_row *main_source(struct snapshot *snapshot, int device, enum kind kind,
                                          uint64_t bytes)
{
    struct site_list list = {0};
    for (struct site_copy *site = snapshot->object_sites; site; site = site->next) {
        struct amount amount = {site->live.bytes + site->reset.bytes, 1};
        amount.bytes = site->at_peak.bytes > amount.bytes ? site->at_peak.bytes : amount.bytes;
        if (site->origin.kind != kind || site->origin.device != device || !amount.bytes)
            continue;
        struct site_row row = row_of(snapshot, site, amount);
        row.key = resolved_telling_part(&row.resolved);
        row.origin.scope = NULL;
        rows_add(&list, row);
    }
    const struct site_row *largest = rows_by_bytes(&list);
    return largest && largest->resolved.count && 2 * largest->amount.bytes >= bytes ? largest
                                                                                    : NULL;
}

void digest_footprints(struct snapshot *snapshot)
{
    for (struct footprint_row *row = snapshot->footprints; row; row = row->next)
        for (enum part part = 0; part < PART_COUNT; part++) {
            uint64_t bytes = row->peak.parts[part] > row->end.parts[part] ? row->peak.parts[part]
                                                                          : row->end.parts[part];
            if (bytes && part_table[part].kind != KIND_COUNT)
                row->sites[part] = main_source(snapshot, row->device, part_table[part].kind, bytes);
        }
}

void digest_history(struct snapshot *snapshot)
{
    digest_peak(snapshot);
    digest_churn(snapshot);
    digest_floors(snapshot);
    digest_waits(snapshot);
    digest_faults(snapshot);
}

static struct site_row *first_rows(struct site_row *rows)
{
    struct site_row *last = rows;
    for (unsigned count = 1; last && count < SUMMARY_ROWS; count++)
        last = last->next;
    if (last)
        last->next = NULL;
    return rows;
}

void digest_summary(struct snapshot *snapshot)
{
    snapshot->leaks = first_rows(snapshot->leaks_by_line);
    snapshot->kept = first_rows(snapshot->kept);
    snapshot->growth = first_rows(snapshot->growth);
    snapshot->live_tensors = first_rows(snapshot->live_tensors);
    snapshot->peak_tensors = NULL;
    snapshot->suppressed = snapshot->objects = NULL;
    for (struct fault_row *row = snapshot->faults; row; row = row->next)
        snapshot->faults_omitted += row->fault.count;
    snapshot->faults = NULL;
    for (struct total_row *row = snapshot->totals; row; row = row->next)
        row->total.timeline = NULL;
    for (struct pool_row *row = snapshot->pools; row; row = row->next)
        row->slabs = NULL;
}
