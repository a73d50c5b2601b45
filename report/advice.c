#include "report/advice.h"

#include "report/io/writer.h"
#include "report/symbols/known.h"
#include "report/symbols/lookup.h"
#include "report/text_tensors.h"

/* Below these counts there is too little to judge by. */
enum { MANY_MISSES = 10, MANY_REQUESTS = 20, MANY_REGISTRATIONS = 10 };

__attribute__((format(printf, 2, 3))) static void advise(struct snapshot *snapshot,
                                                         const char *format, ...)
{
    char text[256];
    struct writer writer = writer_for_string(text, sizeof text);
    va_list arguments;
    va_start(arguments, format);
    print_list(&writer, format, arguments);
    va_end(arguments);
    snapshot_add_text(&snapshot->advice, NULL, text);
}

static void advise_on_pool(struct snapshot *snapshot, const struct pool_row *pool)
{
    const struct pool_stats *stats = &pool->stats;
    bool pinned = pool->kind == KIND_PINNED;
    uint64_t misses = stats->requests - stats->hits;
    bool missed_often = misses >= MANY_MISSES && misses * 20 >= stats->requests;
    if (missed_often && stats->missed_after_shed * 2 >= misses)
        advise(snapshot,
               "%s allocations went to the driver for memory that the idle cap (%s) had just sent "
               "back. Raise %s.",
               count_label(stats->missed_after_shed).text, size_label(pool->max_idle).text,
               pinned ? "CUDAPOOL_MAX_IDLE_PINNED" : "CUDAPOOL_MAX_IDLE");
    else if (missed_often && !pinned && stats->refused_to_share * 2 >= misses)
        advise(snapshot,
               "Idle memory could not be split for %s allocations within the stranding bound "
               "(%s). Raise CUDAPOOL_MAX_SHARED.",
               count_label(misses).text, size_label(pool->max_shared).text);
    else if (!pinned && stats->requests >= MANY_REQUESTS && stats->reuses * 4 < stats->requests)
        advise(snapshot, "Pooling did not help: the program seldom allocates again what it has "
                         "freed. CUDAPOOL_MODE=track gives the same report without the pool.");
}

static void advise_on_lines(struct snapshot *snapshot, const struct site_row *row)
{
    const struct frame *frame =
        row && row->resolved.count ? row->resolved.frames[resolved_lead(&row->resolved)] : NULL;
    if (!frame || !frame->module || frame->line)
        return;
    if (!lookup_gives_lines)
        advise(snapshot, "This libcudapool was built without libbacktrace, and so gives no lines. "
                         "Give the offsets to addr2line -e MODULE, or rebuild it with "
                         "LIBBACKTRACE=/path/to/libbacktrace.a.");
    else if (symbols_are_unreadable(frame->module))
        advise(snapshot,
               "%s has zstd or 64-bit debug information, which gives no lines here. Give its "
               "offsets to addr2line, or build with -gz=zlib -gdwarf32.",
               frame_library(frame));
}

static void advise_on_caches(struct snapshot *snapshot)
{
    const char *last = NULL;
    for (const struct cache_row *row = snapshot->caches; row; row = row->next)
        if (tensors_advice(row) && tensors_advice(row) != last)
            advise(snapshot, "%s's rows are its cache's segments, in which a leak is not seen. %s",
                   row->framework, last = tensors_advice(row));
}

bool advice_waits_matter(const struct snapshot *snapshot)
{
    enum { LEAST_MS = 100, LEAST_FREES = 20 };
    uint64_t waited_ms = snapshot->waiting.ns / 1000000;
    return waited_ms >= LEAST_MS && 10 * waited_ms >= snapshot->duration_ms &&
           snapshot->waiting.frees >= LEAST_FREES;
}

void advice_add(struct snapshot *snapshot)
{
    if (snapshot->frees_wait && advice_waits_matter(snapshot))
        advise(snapshot, "%s. cudapool tune tries each mode.",
               2 * snapshot->waiting.others_ns >= snapshot->waiting.ns
                   ? "Frees mostly waited for other threads' work. Try CUDAPOOL_FREE=thread"
                   : "Frees waited for the GPU. If the program does not rely on that, try "
                     "CUDAPOOL_FREE=deferred");
    advise_on_caches(snapshot);
    advise_on_lines(snapshot, snapshot->leaks ? snapshot->leaks : snapshot->peak);
    for (const struct pool_row *pool = snapshot->pools; pool; pool = pool->next)
        advise_on_pool(snapshot, pool);
    for (const struct site_row *row = snapshot->churn; row; row = row->next)
        if (row->origin.kind == KIND_GL && row->amount.blocks >= MANY_REGISTRATIONS) {
            advise(snapshot,
                   "One place registered GL objects %s times. Register each once, and map and "
                   "unmap it for each frame.",
                   count_label(row->amount.blocks).text);
            break;
        }
}
