#include "report/rows.h"

#include "report/io/scratch.h"
#include "report/symbols/known.h"

#include <utlist.h>

const struct resolved_stack *site_stack(const struct snapshot *snapshot, struct site_copy *site)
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
           one->handle_of == other->handle_of && one->exempted_by == other->exempted_by &&
           one->library_path == other->library_path && resolved_equal(&one->key, &other->key);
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

static struct site_row *find_hashed(const struct site_list *list, const struct site_row *wanted)
{
    struct site_row *row = list->buckets ? *bucket_of(list, wanted) : NULL;
    while (row && !reads_alike(row, wanted))
        row = row->next_alike;
    return row;
}

const struct site_row *rows_find(const struct site_list *list, struct site_row wanted)
{
    wanted.hash = site_hash(&wanted.key, &wanted.origin);
    return find_hashed(list, &wanted);
}

void rows_add(struct site_list *list, struct site_row fresh)
{
    fresh.hash = site_hash(&fresh.key, &fresh.origin);
    if (list->count == list->buckets)
        grow(list);
    if (!list->buckets)
        return;
    struct site_row **bucket = bucket_of(list, &fresh), *row = find_hashed(list, &fresh);
    if (row) {
        row->amount.bytes += fresh.amount.bytes;
        row->amount.blocks += fresh.amount.blocks;
        waiting_add(&row->waiting, fresh.waiting);
        row->duration_ms =
            row->duration_ms > fresh.duration_ms ? row->duration_ms : fresh.duration_ms;
        for (int i = 0; row->floors && i < TREND_WINDOWS; i++)
            row->floors[i] += fresh.floors[i];
        if (row->repetition)
            repetition_join(row->repetition, fresh.repetition);
    } else if ((row = scratch_take(sizeof *row))) {
        *row = fresh;
        row->next_alike = *bucket;
        *bucket = row;
        LL_PREPEND(list->rows, row);
        list->count++;
    }
}

struct site_row row_of(const struct snapshot *snapshot, struct site_copy *site,
                       struct amount amount)
{
    const struct resolved_stack *resolved = site_stack(snapshot, site);
    struct resolved_stack shown =
        kind_is_tensor(site->origin.kind) ? resolved_outline(resolved) : *resolved;
    return (struct site_row){.origin = site->origin,
                             .resolved = shown,
                             .key = shown,
                             .amount = amount,
                             .is_segment = site->is_segment};
}

const char *site_owner(const struct snapshot *snapshot, struct site_copy *site)
{
    const struct origin *origin = &site->origin;
    struct resolved_stack stack = kind_is_tensor(origin->kind) && origin->native
                                      ? resolve_stack(origin->native, snapshot->stack_depth)
                                      : *site_stack(snapshot, site);
    return owner_of_stack(stack.frames, stack.count, origin->kind, snapshot->pytorch_caches);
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

struct site_row *rows_by_bytes(const struct site_list *list)
{
    struct site_row *rows = list->rows;
    LL_SORT(rows, by_bytes);
    return rows;
}

struct site_row *rows_by_blocks(const struct site_list *list)
{
    struct site_row *rows = list->rows;
    LL_SORT(rows, by_blocks);
    return rows;
}

const char *site_library(const struct site_row *row)
{
    return row->resolved.count ? frame_library(row->resolved.frames[0]) : NULL;
}
