#include "report/digest.h"

#include "report/io/scratch.h"
#include "report/io/strings.h"
#include "report/symbols/known.h"

#include <utlist.h>

enum { CHURN_CANDIDATES = 100, CHURN_ROWS = 20 };

struct site_list {
    struct site_row *rows;
    struct site_row **alike; /* a hash table, which grows with the rows */
    size_t count, buckets;
};

static const struct resolved_stack *resolved_of(const struct snapshot *snapshot,
                                                struct site_copy *site)
{
    if (!site->is_named)
        site->resolved = resolve_stack(site->origin.stack, snapshot->stack_depth);
    site->is_named = true;
    return &site->resolved;
}

static bool reads_alike(const struct site_row *one, const struct site_row *other)
{
    return one->hash == other->hash && one->origin.kind == other->origin.kind &&
           one->origin.device == other->origin.device && one->origin.scope == other->origin.scope &&
           one->origin.size_unknown == other->origin.size_unknown &&
           one->released_by_reset == other->released_by_reset &&
           resolved_equal(&one->resolved, &other->resolved);
}

static struct site_row **bucket_of(const struct site_list *list, const struct site_row *row)
{
    return &list->alike[row->hash % list->buckets];
}

static void grow(struct site_list *list)
{
    size_t buckets = 8 * list->buckets + 127;
    struct site_row **alike = scratch_take(buckets * sizeof *alike);
    if (!alike)
        return;
    list->alike = alike;
    list->buckets = buckets;
    for (struct site_row *row = list->rows; row; row = row->next) {
        row->next_alike = *bucket_of(list, row);
        *bucket_of(list, row) = row;
    }
}

static void add_row(struct site_list *list, const struct site_row *fresh)
{
    if (list->count == list->buckets)
        grow(list);
    if (!list->buckets)
        return;
    struct site_row **bucket = bucket_of(list, fresh), *row = *bucket;
    while (row && !reads_alike(row, fresh))
        row = row->next_alike;
    if (row) {
        row->amount.bytes += fresh->amount.bytes;
        row->amount.blocks += fresh->amount.blocks;
    } else if ((row = scratch_take(sizeof *row))) {
        *row = *fresh;
        row->next_alike = *bucket;
        *bucket = row;
        LL_PREPEND(list->rows, row);
        list->count++;
    }
}

static struct site_row row_of(const struct snapshot *snapshot, struct site_copy *site,
                              struct amount amount)
{
    const struct resolved_stack *resolved = resolved_of(snapshot, site);
    return (struct site_row){.origin = site->origin,
                             .resolved = *resolved,
                             .hash = site_hash(resolved, &site->origin),
                             .amount = amount};
}

static int by_blocks(const struct site_row *one, const struct site_row *other)
{
    return larger_first(one->amount.blocks, other->amount.blocks);
}

static int by_bytes(const struct site_row *one, const struct site_row *other)
{
    int order = larger_first(one->amount.bytes, other->amount.bytes);
    return order ? order : by_blocks(one, other);
}

static struct site_row *sorted(struct site_row *rows,
                               int (*compare)(const struct site_row *, const struct site_row *))
{
    LL_SORT(rows, compare);
    return rows;
}

/* As suppressions_match, but each frame meets the patterns only once in a report. */
static const char *first_suppression(const struct suppression *list,
                                     const struct resolved_stack *resolved)
{
    if (!list || !resolved->count)
        return suppressions_match(list, resolved);
    const char *first = NULL;
    for (unsigned i = 0; i < resolved->count; i++) {
        struct frame *frame = (struct frame *)resolved->frames[i];
        if (!frame->is_matched)
            frame->pattern =
                suppressions_match(list, &(struct resolved_stack){1, resolved->frames + i});
        frame->is_matched = true;
        if (!frame->pattern)
            continue;
        const struct suppression *each = list;
        while (each->pattern != first && each->pattern != frame->pattern)
            each = each->next;
        first = each->pattern;
    }
    return first;
}

void digest_live(struct snapshot *snapshot, const struct suppression *suppressions)
{
    struct site_list leaks = {0}, kept = {0}, suppressed = {0};
    for (struct site_copy *site = snapshot->sites; site; site = site->next)
        for (int by_reset = 0; by_reset < 2; by_reset++) {
            struct amount amount = by_reset ? site->reset : site->live;
            if (!amount.blocks)
                continue;
            struct site_row row = row_of(snapshot, site, amount);
            row.released_by_reset = by_reset;
            row.exempted_by = owner_of_stack(row.resolved.frames, row.resolved.count,
                                             row.origin.kind, snapshot->pytorch_caches);
            if (row.exempted_by) {
                add_row(&kept, &row);
            } else if ((row.exempted_by = first_suppression(suppressions, &row.resolved))) {
                add_row(&suppressed, &row);
            } else {
                add_row(&leaks, &row);
                snapshot->leaked.bytes += amount.bytes;
                snapshot->leaked.blocks += amount.blocks;
            }
        }
    snapshot->leaks = sorted(leaks.rows, by_bytes);
    snapshot->kept = sorted(kept.rows, by_bytes);
    snapshot->suppressed = sorted(suppressed.rows, by_bytes);
}

struct site_row *digest_holders(struct snapshot *snapshot, enum space space, int device)
{
    struct site_list list = {0};
    for (struct site_copy *site = snapshot->sites; site; site = site->next)
        if (site->live.blocks && space_of(site->origin.kind) == space &&
            site->origin.device == device) {
            struct site_row row = row_of(snapshot, site, site->live);
            add_row(&list, &row);
        }
    return sorted(list.rows, by_bytes);
}

const char *site_library(const struct site_row *row)
{
    return row->resolved.count ? frame_library(row->resolved.frames[0]) : NULL;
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
            add_row(&list, &row);
            add_library_share(snapshot, &row);
        }
    snapshot->peak = sorted(list.rows, by_bytes);
    LL_SORT(snapshot->peak_by_library, by_share);
}

static int by_temporary_blocks(const struct site_copy *one, const struct site_copy *other)
{
    return larger_first(one->temporary.blocks, other->temporary.blocks);
}

/* Only the busiest are named, because naming is what makes a report slow. */
static void digest_churn(struct snapshot *snapshot)
{
    struct site_list list = {0};
    unsigned count = 0;
    LL_SORT(snapshot->sites, by_temporary_blocks);
    for (struct site_copy *site = snapshot->sites; site && site->temporary.blocks;
         site = site->next)
        if (count++ < CHURN_CANDIDATES || site->origin.kind == KIND_GL) {
            struct site_row row = row_of(snapshot, site, site->temporary);
            add_row(&list, &row);
        }
    snapshot->churn = sorted(list.rows, by_blocks);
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

void digest_history(struct snapshot *snapshot)
{
    digest_peak(snapshot);
    digest_churn(snapshot);
    digest_faults(snapshot);
}
