#include "report/leaks.h"

#include "report/io/strings.h"
#include "report/rows.h"
#include "report/symbols/known.h"

enum { SHOWN_FRAMES = 5, MAX_HANDLE_PLACES = 64 };

struct lists {
    struct snapshot *snapshot;
    const struct suppression *suppressions;
    struct site_list leaks, kept, suppressed, objects, growth;
    /* A handle is many blocks and objects, from several stacks. */
    unsigned handle_count;
    struct site_row handles[MAX_HANDLE_PLACES];
};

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

static const char *suppression_of(const struct suppression *list,
                                  const struct resolved_stack *resolved, enum kind kind)
{
    return first_suppression(list, resolved) ?: suppressions_match_call(list, kind);
}

const char *leaks_suppression(const struct snapshot *snapshot, const struct suppression *list,
                              struct site_copy *site)
{
    return suppression_of(list, site_stack(snapshot, site), site->origin.kind);
}

static void add_leak(struct lists *lists, struct site_row row)
{
    row.exempted_by = suppression_of(lists->suppressions, &row.resolved, row.origin.kind);
    rows_add(row.exempted_by ? &lists->suppressed : &lists->leaks, row);
    if (!row.exempted_by) {
        lists->snapshot->leaked.bytes += row.amount.bytes;
        lists->snapshot->leaked.blocks += row.amount.blocks;
    }
}

static const struct frame *lead_of(const struct site_row *row)
{
    return row->resolved.frames[resolved_lead(&row->resolved)];
}

/* ---- Loops ---- */

static struct site_row loop_row(const struct snapshot *snapshot, struct site_copy *site)
{
    struct site_row row = row_of(snapshot, site, (struct amount){0});
    row.origin.scope = NULL;
    row.repetition = site->repetition;
    /* Two calls on one line of a library are parts of one handle, and not two rounds. */
    const struct module *own = row.resolved.count ? lead_of(&row)->module : NULL;
    for (unsigned i = 0; i < row.resolved.count && row.resolved.frames[i]->module != own; i++)
        row.library_path = 31 * row.library_path + row.resolved.frames[i]->offset;
    return row;
}

/* A loop that the compiler unrolled has a stack for each copy of its body, and they read alike. */
static void join_unrolled_loops(const struct snapshot *snapshot, struct site_copy *sites)
{
    struct site_list loops = {0};
    for (struct site_copy *site = sites; site; site = site->next)
        if (site->repetition)
            rows_add(&loops, loop_row(snapshot, site));
    for (struct site_copy *site = sites; site; site = site->next) {
        const struct site_row *loop =
            site->live.blocks ? rows_find(&loops, loop_row(snapshot, site)) : NULL;
        if (loop && loop->repetition->held.blocks > site->held_blocks) {
            site->held_blocks = loop->repetition->held.blocks;
            site->repeats |= repetition_is_endless(loop->repetition, site->origin.kind);
        }
    }
}

/* ---- Libraries' handles ---- */

/* The handles made on this line or, with in_function, anywhere in its function. */
static struct site_row *find_handles(struct lists *lists, const struct site_row *row,
                                     const char *owner, bool in_function)
{
    for (struct site_row *known = lists->handles; known < lists->handles + lists->handle_count;
         known++)
        if (same_text(known->handle_of, owner) && known->origin.device == row->origin.device &&
            (frame_equal(lead_of(known), lead_of(row)) ||
             (in_function && lead_of(row)->function &&
              same_text(lead_of(known)->function, lead_of(row)->function))))
            return known;
    return NULL;
}

static void note_handles(struct lists *lists, struct site_copy *sites)
{
    for (struct site_copy *site = sites; site; site = site->next) {
        if (!site->repeats || !(site->live.blocks + site->reset.blocks))
            continue;
        struct site_row row = row_of(lists->snapshot, site, (struct amount){0});
        row.handle_of = site_owner(lists->snapshot, site);
        if (!row.handle_of || !stack_makes_handle(row.resolved.frames, row.resolved.count))
            continue;
        struct site_row *known = find_handles(lists, &row, row.handle_of, false);
        if (!known && lists->handle_count < MAX_HANDLE_PLACES) {
            row.origin.kind = KIND_DEVICE;
            row.origin.scope = NULL;
            row.released_by_reset = !site->live.blocks;
            row.amount.blocks = UINT64_MAX;
            *(known = &lists->handles[lists->handle_count++]) = row;
        }
        /* Each handle has at least one thing from each stack that makes it. */
        if (known && site->held_blocks < known->amount.blocks)
            known->amount.blocks = site->held_blocks;
    }
}

/* True if the row is a part of leaked handles, to which it has been added. */
static bool join_handles(struct lists *lists, const struct site_copy *site,
                         const struct site_row *row)
{
    struct site_row *known = site->held_blocks > 1 && row->resolved.count
                                 ? find_handles(lists, row, row->exempted_by, false)
                                       ?: find_handles(lists, row, row->exempted_by, true)
                                 : NULL;
    if (!known || site->held_blocks < known->amount.blocks)
        return false;
    enum space space = space_of(row->origin.kind);
    known->amount.bytes += space == SPACE_GPU || space == SPACE_OBJECT ? row->amount.bytes : 0;
    return true;
}

/* ---- Sites ---- */

static bool is_leaked_object(const struct lists *lists, const struct site_copy *site,
                             const struct site_row *row)
{
    if (!site->repeats || row->exempted_by)
        return false;
    /* Compilers such as Triton's and CuPy's keep each kernel that they have loaded. */
    if (row->origin.kind == KIND_MODULE)
        return !stack_is_in_package(row->resolved.frames, row->resolved.count);
    /* A graph's allocation takes memory only once the graph has run. */
    for (const struct footprint_row *seen = lists->snapshot->footprints; seen; seen = seen->next)
        if (row->origin.kind == KIND_GRAPH_MEMORY && seen->device == row->origin.device)
            return 2 * (seen->peak.parts[PART_GRAPH_MEMORY] + seen->end.parts[PART_GRAPH_MEMORY]) >=
                   row->amount.bytes;
    return true;
}

static void judge_held(struct lists *lists, struct site_copy *site, bool by_reset)
{
    struct amount amount = by_reset ? site->reset : site->live;
    bool is_object = kind_is_object(site->origin.kind);
    if (!amount.blocks || site->origin.kind > KIND_CONTEXT)
        return;
    struct site_row row = row_of(lists->snapshot, site, amount);
    row.released_by_reset = by_reset;
    row.exempted_by = site_owner(lists->snapshot, site);
    if (row.exempted_by && join_handles(lists, site, &row))
        return;
    if (is_object ? is_leaked_object(lists, site, &row) : !row.exempted_by)
        add_leak(lists, row);
    else
        rows_add(is_object ? &lists->objects : &lists->kept, row);
}

/* A cache's segments say nothing of what is in them, compilers keep their kernels, and a library
 * that keeps lengthening the same few tensors is caching a sequence, as generate does. */
static bool grows_on_purpose(const struct snapshot *snapshot, struct site_copy *site)
{
    const struct resolved_stack *stack = site_stack(snapshot, site);
    if (site_owner(snapshot, site))
        return !stack_makes_handle(stack->frames, stack->count);
    if (kind_is_tensor(site->origin.kind))
        return site->origin.kind == KIND_TENSOR && site->growth.is_by_replacing && stack->count &&
               stack->frames[0]->folded;
    return site->origin.kind == KIND_MODULE && stack_is_in_package(stack->frames, stack->count);
}

static void judge_growth(struct lists *lists, struct site_copy *site)
{
    enum kind kind = site->origin.kind;
    if (!site->growth.amount.bytes || (kind > KIND_CONTEXT && !kind_is_tensor(kind)) ||
        grows_on_purpose(lists->snapshot, site) ||
        leaks_suppression(lists->snapshot, lists->suppressions, site))
        return;
    struct site_row row = row_of(lists->snapshot, site, site->growth.amount);
    row.key = resolved_own_part(&row.resolved, SHOWN_FRAMES);
    row.origin.scope = NULL;
    row.duration_ms = site->growth.duration_ms;
    rows_add(&lists->growth, row);
}

void leaks_judge(struct snapshot *snapshot, const struct suppression *suppressions)
{
    struct lists lists = {.snapshot = snapshot, .suppressions = suppressions};
    struct site_copy *const all[] = {snapshot->sites, snapshot->object_sites};
    for (int i = 0; i < 2; i++) {
        join_unrolled_loops(snapshot, all[i]);
        note_handles(&lists, all[i]);
    }
    for (int i = 0; i < 2; i++)
        for (struct site_copy *site = all[i]; site; site = site->next) {
            judge_held(&lists, site, false);
            judge_held(&lists, site, true);
            judge_growth(&lists, site);
        }
    for (struct site_copy *site = snapshot->tensor_sites; site; site = site->next)
        judge_growth(&lists, site);
    for (unsigned i = 0; i < lists.handle_count; i++)
        add_leak(&lists, lists.handles[i]);
    snapshot->leaks = rows_by_bytes(&lists.leaks);
    snapshot->kept = rows_by_bytes(&lists.kept);
    snapshot->suppressed = rows_by_bytes(&lists.suppressed);
    snapshot->objects = rows_by_bytes(&lists.objects);
    snapshot->growth = rows_by_bytes(&lists.growth);
    for (struct total_row *total = snapshot->totals; total; total = total->next)
        for (const struct site_row *row = snapshot->kept; row; row = row->next)
            if (site_is_in(row, total->space, total->device) && !row->released_by_reset)
                total->kept_bytes += row->amount.bytes;
    struct site_list by_line = {0};
    for (const struct site_row *leak = snapshot->leaks; leak; leak = leak->next) {
        struct site_row row = *leak;
        row.key = resolved_own_part(&row.resolved, SHOWN_FRAMES);
        rows_add(&by_line, row);
    }
    snapshot->leaks_by_line = rows_by_bytes(&by_line);
}
