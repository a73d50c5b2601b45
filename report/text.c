#include "report/text.h"

#include "report/advice.h"
#include "report/io/strings.h"
#include "report/locations.h"
#include "report/rows.h"
#include "report/text_footprint.h"
#include "report/text_tensors.h"

#include <signal.h>

enum {
    MAX_FAULTS = 3,
    MAX_LEAKS = 6,
    MAX_FRAMES = 5,
    MAX_SHARES = 5,
    MAX_PEAKS = 4,
    MAX_FOOTPRINTS = 2,
    MAX_LINES = 4,
    BUSY_SITE = 10
};

static const char BOLD[] = "\033[1m", RED[] = "\033[1;31m", GREEN[] = "\033[1;32m";

struct page {
    struct writer *out;
    const struct snapshot *snapshot;
    bool colour;
};

__attribute__((format(printf, 3, 4))) static void styled(const struct page *page, const char *style,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put(page->out, page->colour ? style : "");
    print_list(page->out, format, arguments);
    put(page->out, page->colour ? "\033[0m" : "");
    va_end(arguments);
}

static const char *signal_name(int number)
{
    static const char *const names[NSIG] = {
        [SIGHUP] = " (SIGHUP)",   [SIGINT] = " (SIGINT)",   [SIGQUIT] = " (SIGQUIT)",
        [SIGILL] = " (SIGILL)",   [SIGABRT] = " (SIGABRT)", [SIGBUS] = " (SIGBUS)",
        [SIGFPE] = " (SIGFPE)",   [SIGSEGV] = " (SIGSEGV)", [SIGPIPE] = " (SIGPIPE)",
        [SIGTERM] = " (SIGTERM)", [SIGXCPU] = " (SIGXCPU)"};
    return number > 0 && number < NSIG && names[number] ? names[number] : "";
}

/* "3 blocks", "50 cuBLAS handles" or "2,000 streams". */
static void put_count(const struct page *page, const char *style, const struct site_row *row,
                      uint64_t count)
{
    if (row->handle_of)
        styled(page, style, "%s %s %s%s", count_label(count).text, row->handle_of,
               same_text(row->handle_of, "cuFFT") ? "plan" : "handle", plural(count));
    else
        styled(page, style, "%s %s%s", count_label(count).text, kind_table[row->origin.kind].noun,
               plural(count));
}

static void put_leak_verdict(const struct page *page, bool at_exit)
{
    const char *style = at_exit ? RED : BOLD;
    const struct site_row *object = NULL;
    uint64_t blocks = 0, objects = 0, released = 0;
    bool is_mixed = false;
    for (const struct site_row *row = page->snapshot->leaks; row; row = row->next) {
        bool is_object = row->handle_of || kind_is_object(row->origin.kind);
        *(is_object ? &objects : &blocks) += row->amount.blocks;
        released += row->released_by_reset ? row->amount.blocks : 0;
        is_mixed |=
            is_object && object &&
            (row->origin.kind != object->origin.kind || row->handle_of != object->handle_of);
        object = is_object ? row : object;
    }
    if (blocks || !objects)
        styled(page, style, "%s block%s%s", count_label(blocks).text, plural(blocks),
               objects ? " and " : "");
    if (is_mixed)
        styled(page, style, "%s objects", count_label(objects).text);
    else if (object)
        put_count(page, style, object, objects);
    uint64_t bytes = page->snapshot->leaked.bytes;
    styled(page, style, " %s%s%s", at_exit ? "leaked" : "live", bytes || blocks ? ", " : "",
           bytes    ? size_label(bytes).text
           : blocks ? "size unknown"
                    : "");
    if (released)
        print(page->out, " (%s released only by the end of a context)",
              released == blocks + objects ? "all" : count_label(released).text);
}

/* At exit, a site that leaked needs no second mention. */
static bool shows_growth(const struct snapshot *snapshot, const struct site_row *row)
{
    unsigned checked = 0;
    for (const struct site_row *leak = snapshot->leaks_by_line;
         leak && checked++ < MAX_LEAKS && ending_is_chosen(snapshot->ending); leak = leak->next)
        if (resolved_equal(&leak->key, &row->key) && 2 * leak->amount.bytes >= row->amount.bytes)
            return false;
    return true;
}

static void put_verdict(const struct page *page)
{
    const struct snapshot *snapshot = page->snapshot;
    struct amount leaked = snapshot->leaked;
    bool at_exit = ending_is_chosen(snapshot->ending);
    print(page->out, "cudapool: %s (pid %d", snapshot->program, snapshot->pid);
    if (snapshot->rank >= 0)
        print(page->out, ", rank %d", snapshot->rank);
    put(page->out, "): ");
    if (snapshot->ending == ENDED_BY_SIGNAL)
        styled(page, RED, "ended by signal %d%s; ", snapshot->signal,
               signal_name(snapshot->signal));
    else if (!at_exit)
        put(page->out, snapshot->ending == ENDED_UNSEEN ? "last known state; " : "running; ");
    else if (snapshot->ending != ENDED_BY_EXIT)
        print(page->out, "ended by %s, which runs no destructors; ", ending_name(snapshot->ending));
    struct amount growth = {0};
    for (const struct site_row *row = snapshot->growth; row; row = row->next)
        if (shows_growth(snapshot, row))
            growth = (struct amount){growth.bytes + row->amount.bytes, growth.blocks + 1};
    struct amount tensors = tensors_sum(snapshot->live_tensors, -1);
    if (leaked.blocks)
        put_leak_verdict(page, at_exit);
    else if (!snapshot->not_checked && !at_exit && tensors.blocks)
        styled(page, BOLD, "%s live in %s tensor%s", size_label(tensors.bytes).text,
               count_label(tensors.blocks).text, plural(tensors.blocks));
    else if (!snapshot->not_checked && growth.blocks)
        put(page->out, at_exit ? "nothing left at exit" : "no live blocks");
    else if (!snapshot->not_checked)
        styled(page, GREEN, "%s", at_exit ? "no leaks" : "no live blocks");
    if (snapshot->not_checked)
        styled(page, RED, "%snot checked: %s", leaked.blocks ? "; the rest " : "",
               snapshot->not_checked);
    if (growth.blocks)
        styled(page, RED, "%s%s site%s kept growing, by %s",
               leaked.blocks || snapshot->not_checked ? "; " : ", but ",
               count_label(growth.blocks).text, plural(growth.blocks),
               size_label(growth.bytes).text);
    uint64_t errors = snapshot->faults_omitted;
    for (const struct fault_row *row = snapshot->faults; row; row = row->next)
        errors += row->fault.count;
    if (errors)
        styled(page, RED, "; %s failed call%s", count_label(errors).text, plural(errors));
    put(page->out, "\n");
    for (const struct text_row *row = snapshot->warnings; row; row = row->next)
        print(page->out, "  Warning: %s\n", row->text);
}

static void put_figures(struct writer *out, const char *indent, int width, const char *name,
                        uint64_t peak, uint64_t live, uint64_t allocations)
{
    print(out, "%s%-*s %10s %10s %13s", indent, width, name, size_label(peak).text,
          size_label(live).text, count_label(allocations).text);
}

static void put_totals(const struct page *page)
{
    const struct snapshot *snapshot = page->snapshot;
    if (snapshot->totals || snapshot->footprints)
        print(page->out, "\n%23s %10s %13s\n", "peak",
              snapshot->ending == ENDED_BY_REQUEST ? "now"
              : snapshot->ending == ENDED_UNSEEN   ? "last"
                                                   : "at exit",
              "allocations");
    for (const struct total_row *row = snapshot->totals; row; row = row->next) {
        put_figures(page->out, "  ", 10, space_label(row->space, row->device).text,
                    row->total.peak_bytes, row->total.live_bytes, row->allocations);
        if (row->limit_bytes != UINT64_MAX)
            print(page->out, "   limit %s", size_label(row->limit_bytes).text);
        put(page->out, "\n");
        for (const struct memory_row *part = snapshot->memory; part; part = part->next) {
            bool is_all =
                part->kind == KIND_DEVICE && part->account.allocations == row->allocations;
            if (row->space != SPACE_GPU || space_of(part->kind) != SPACE_GPU ||
                part->device != row->device || is_all)
                continue;
            put_figures(page->out, "    ", 8, kind_table[part->kind].name, part->account.peak_bytes,
                        part->account.live.bytes, part->account.allocations);
            put(page->out, "\n");
        }
        if (row->space == SPACE_GPU)
            tensors_write_totals(page->out, snapshot, row->device);
    }
}

static void put_footprints(const struct page *page)
{
    unsigned shown = 0;
    for (const struct footprint_row *row = page->snapshot->footprints;
         row && shown++ < MAX_FOOTPRINTS; row = row->next) {
        put(page->out, page->snapshot->totals ? "\n" : "");
        const struct total_row *total = page->snapshot->totals;
        while (total && (total->space != SPACE_GPU || total->device != row->device))
            total = total->next;
        footprint_write(page->out, row,
                        total && total->total.live_bytes < row->end.parts[PART_BLOCKS]);
    }
}

static void put_pool(const struct page *page, const struct pool_row *pool)
{
    const struct pool_stats *stats = &pool->stats;
    if (pool->kind == KIND_PINNED)
        put(page->out, "  Pinned pool: ");
    else
        print(page->out, "  Pool on GPU %d: ", pool->device);
    print(page->out, "%s of allocations reused memory; %s reserved at most",
          share_label(stats->reuses, stats->requests).text,
          size_label(stats->peak_reserved_bytes).text);
    for (const struct total_row *row = page->snapshot->totals; row; row = row->next)
        if (row->space == SPACE_GPU && row->device == pool->device &&
            stats->peak_reserved_bytes > row->total.peak_bytes)
            print(page->out, " (%s over the peak)",
                  size_label(stats->peak_reserved_bytes - row->total.peak_bytes).text);
    put(page->out, "\n");
    if (!stats->hits)
        return;
    print(page->out, "    %s driver allocation%s avoided", count_label(stats->hits).text,
          plural(stats->hits));
    if (pool->saved.likely_us)
        print(page->out, "; time saved, as an estimate: %s to %s",
              time_label(pool->saved.least_us).text, time_label(pool->saved.most_us).text);
    put(page->out, "\n");
}

static void put_pools(const struct page *page)
{
    const struct snapshot *snapshot = page->snapshot;
    if (snapshot->pools || snapshot->arenas || snapshot->advice)
        put(page->out, "\n");
    for (const struct pool_row *pool = snapshot->pools; pool; pool = pool->next)
        put_pool(page, pool);
    unsigned shown = 0;
    for (const struct arena_row *row = snapshot->arenas; row && shown++ < MAX_LINES;
         row = row->next)
        print(page->out, "  Arena %s on GPU %d: %s of %s used at most\n", row->name, row->device,
              size_label(row->peak_bytes).text, size_label(row->capacity_bytes).text);
    for (const struct text_row *row = snapshot->advice; row; row = row->next)
        print(page->out, "  Advice: %s\n", row->text);
}

static void put_related(const struct page *page, const char *title,
                        const struct resolved_stack *resolved)
{
    if (resolved->count)
        print(page->out, "  %s\n", title);
    locations_put_stack(page->out, resolved, 2);
}

static void put_fault(const struct page *page, const struct fault_row *row)
{
    static const char *const titles[] = {[FAULT_DOUBLE_FREE] = "Double free",
                                         [FAULT_INTERIOR_FREE] = "Free inside a block",
                                         [FAULT_UNKNOWN_FREE] = "Free of an unknown pointer",
                                         [FAULT_WRONG_KIND_FREE] = "Free of the wrong kind",
                                         [FAULT_OUT_OF_MEMORY] = "Out of memory"};
    const struct fault *fault = &row->fault;
    put(page->out, "\n");
    styled(page, RED, "%s", titles[fault->type]);
    if (fault->cause)
        print(page->out, " (%s): %sasked for %s", fault->cause, fault->sizes_differ ? "first " : "",
              size_label(fault->bytes).text);
    else
        print(page->out, ": 0x%lx", fault->address);
    if (fault->allocated_at)
        print(page->out, ", a block of %s", size_label(fault->bytes).text);
    if (fault->count > 1)
        print(page->out, ", %s times", count_label(fault->count).text);
    put(page->out, "\n");
    locations_put_stack(page->out, &row->resolved, MAX_FRAMES);
    put_related(page, "allocated at", &row->allocated_at);
    put_related(page, "first freed at", &row->freed_at);
}

static void put_faults(const struct page *page)
{
    uint64_t shown = 0, more = page->snapshot->faults_omitted;
    for (const struct fault_row *row = page->snapshot->faults; row; row = row->next)
        if (shown++ < MAX_FAULTS)
            put_fault(page, row);
        else
            more += row->fault.count;
    if (more)
        print(page->out, "\n%s more failed call%s; see CUDAPOOL_JSON\n", count_label(more).text,
              plural(more));
}

static void put_leak(const struct page *page, const struct site_row *row)
{
    bool leaked = ending_is_chosen(page->snapshot->ending) || row->released_by_reset;
    const struct origin *origin = &row->origin;
    put(page->out, "\n");
    styled(page, BOLD, "%s ", leaked ? "Leaked" : "Live:");
    bool is_object = kind_is_object(origin->kind);
    if (is_object ? row->amount.bytes : !origin->size_unknown)
        styled(page, BOLD, "%s in ", size_label(row->amount.bytes).text);
    put_count(page, BOLD, row, row->amount.blocks);
    styled(page, BOLD, " on GPU %d", origin->device);
    put(page->out,
        origin->size_unknown && !(is_object && row->amount.bytes) ? ", size unknown" : "");
    if (origin->scope)
        print(page->out, " [%s]", origin->scope);
    put(page->out,
        row->released_by_reset ? " (released only by a reset or the end of its context)\n" : "\n");
    locations_put_stack(page->out, &row->resolved, MAX_FRAMES);
}

static void put_growth(const struct page *page)
{
    unsigned shown = 0;
    for (const struct site_row *row = page->snapshot->growth; row && shown < MAX_LINES;
         row = row->next) {
        if (!shows_growth(page->snapshot, row))
            continue;
        shown++;
        put(page->out, "\n");
        styled(page, BOLD, "Grew by %s in ", size_label(row->amount.bytes).text);
        put_count(page, BOLD, row, row->amount.blocks);
        styled(page, BOLD, " on GPU %d", row->origin.device);
        if (row->duration_ms)
            print(page->out, ", %s a second", size_label(row_growth_rate(row)).text);
        put(page->out, "\n");
        locations_put_stack(page->out, &row->resolved, MAX_FRAMES);
    }
}

/* Adds up rows, and counts them. */
static uint64_t sum(const struct site_row *row, struct amount *amount)
{
    uint64_t count = 0;
    for (*amount = (struct amount){0}; row; row = row->next, count++) {
        amount->bytes += row->amount.bytes;
        amount->blocks += row->amount.blocks;
    }
    return count;
}

static void put_leaks(const struct page *page)
{
    const struct site_row *row = page->snapshot->leaks_by_line;
    for (unsigned shown = 0; row && shown < MAX_LEAKS; row = row->next, shown++)
        put_leak(page, row);
    struct amount amount;
    uint64_t more = sum(row, &amount);
    if (more)
        print(page->out, "\n%s more from %s other stack%s; see CUDAPOOL_JSON\n",
              size_label(amount.bytes).text, count_label(more).text, plural(more));
    if (sum(page->snapshot->suppressed, &amount))
        print(page->out, "\nSuppressed: %s in %s block%s\n", size_label(amount.bytes).text,
              count_label(amount.blocks).text, plural(amount.blocks));
}

static void put_peak_libraries(const struct page *page, const struct total_row *total)
{
    const struct library_row *rows[MAX_LINES];
    unsigned count = 0;
    for (const struct library_row *row = page->snapshot->peak_by_library; row; row = row->next)
        if (row->space == total->space && row->device == total->device && count < MAX_LINES)
            rows[count++] = row;
    for (unsigned i = 0; count > 1 && i < count; i++) {
        print(page->out, "%s%s %s",
              i ? ", " : "  By library: ", rows[i]->library ? rows[i]->library : "unknown",
              size_label(rows[i]->bytes).text);
        put(page->out, i + 1 == count ? "\n" : "");
    }
}

static void put_tensors(const struct page *page, const char *title, const struct site_row *rows)
{
    unsigned shown = 0;
    for (int device = 0; rows && device < MAX_DEVICES && shown < MAX_FOOTPRINTS; device++) {
        if (!tensors_sum(rows, device).blocks)
            continue;
        shown++;
        put(page->out, "\n");
        styled(page, BOLD, "%s on GPU %d", title, device);
        put(page->out, "\n");
        tensors_write_shares(page->out, rows, device);
    }
}

/* Beside tensors, other blocks are mostly a library's few. */
static bool is_mostly_segments(const struct site_row *rows, const struct total_row *total)
{
    uint64_t bytes = 0;
    for (; rows; rows = rows->next)
        if (rows->is_segment && site_is_in(rows, total->space, total->device))
            bytes += rows->amount.bytes;
    return bytes > total->total.peak_bytes / 10 * 9;
}

static void put_peaks(const struct page *page)
{
    unsigned shown = 0;
    for (const struct total_row *row = page->snapshot->totals; row; row = row->next) {
        struct location_row *locations =
            locations_group(page->snapshot->peak, row->space, row->device, false);
        if (!locations || (!locations->next && !locations->site->resolved.count) ||
            is_mostly_segments(page->snapshot->peak, row) || shown++ >= MAX_PEAKS)
            continue;
        put(page->out, "\n");
        if (row->space == SPACE_GPU)
            styled(page, BOLD, "Held at the peak on GPU %d", row->device);
        else
            styled(page, BOLD, "Held at the peak of %s memory for GPU %d",
                   row->space == SPACE_GL ? "GL" : space_name(row->space), row->device);
        put(page->out, "\n");
        locations_put_shares(page->out, locations, row->total.peak_bytes,
                             row->space == SPACE_GPU ? MAX_SHARES : 2);
        put_peak_libraries(page, row);
    }
}

static void put_kept(const struct page *page)
{
    struct amount amount;
    if (!sum(page->snapshot->kept, &amount))
        return;
    put(page->out, "\n");
    styled(page, BOLD, "Kept by libraries and caches");
    print(page->out, ": %s, not counted as leaks\n", size_label(amount.bytes).text);
    for (const struct cache_row *row = page->snapshot->caches; row; row = row->next)
        if (row->kind != KIND_COUNT && row->reserved_bytes)
            print(page->out, "  %-8s %9s  its cache on GPU %d\n", row->framework,
                  size_label(row->reserved_bytes).text, row->device);
    struct location_row *location = locations_group(page->snapshot->kept, SPACE_COUNT, 0, false);
    int width = locations_width(location, MAX_LINES);
    for (unsigned shown = 0; location && shown < MAX_LINES; location = location->next, shown++) {
        print(page->out, "  %-8s %9s  ", location->site->exempted_by,
              size_label(location->amount.bytes).text);
        locations_put_line(page->out, location, width);
    }
}

static void put_churn(const struct page *page)
{
    struct location_row *location = locations_group(page->snapshot->churn, SPACE_COUNT, 0, true);
    int width = locations_width(location, MAX_LINES);
    for (unsigned shown = 0; location && location->amount.blocks >= BUSY_SITE;
         location = location->next) {
        bool is_gl = location->site->origin.kind == KIND_GL;
        if (!location->site->resolved.count || shown >= MAX_LINES * (1U + is_gl))
            continue;
        if (!shown++) {
            put(page->out, "\n");
            styled(page, BOLD, "Busiest short-lived sites");
            put(page->out, "\n");
        }
        print(page->out, "  %9s x %9s %s ", count_label(location->amount.blocks).text,
              size_label(location->amount.bytes / location->amount.blocks).text,
              is_gl ? "of GL " : "");
        locations_put_line(page->out, location, width);
    }
}

static void put_waits(const struct page *page)
{
    const struct snapshot *snapshot = page->snapshot;
    if (!advice_waits_matter(snapshot))
        return;
    put(page->out, "\n");
    styled(page, BOLD, "Frees waited %s for the GPU", time_label(snapshot->waiting.ns / 1000).text);
    if (snapshot->waiting.others_ns)
        print(page->out, ", at least %s of it for other threads' work",
              share_label(snapshot->waiting.others_ns, snapshot->waiting.ns).text);
    put(page->out, "\n");
    unsigned shown = 0;
    for (const struct site_row *row = snapshot->waits;
         row && row->resolved.count && shown++ < MAX_LINES; row = row->next) {
        print(page->out, "  %9s in %7s frees of blocks from ",
              time_label(row->waiting.ns / 1000).text, count_label(row->waiting.frees).text);
        locations_put_line(page->out, &(struct location_row){.site = row}, 0);
    }
}

void text_write(struct writer *out, const struct snapshot *snapshot, bool colour)
{
    const struct page page = {out, snapshot, colour};
    out->escape = ESCAPE_TERMINAL;
    put_verdict(&page);
    put_totals(&page);
    put_footprints(&page);
    put_pools(&page);
    put_faults(&page);
    put_growth(&page);
    put_leaks(&page);
    if (!ending_is_chosen(snapshot->ending))
        put_tensors(&page, "Live tensors", snapshot->live_tensors);
    put_waits(&page);
    put_tensors(&page, "Tensors at their peak", snapshot->peak_tensors);
    put_peaks(&page);
    put_kept(&page);
    put_churn(&page);
}
