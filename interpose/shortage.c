#include "interpose/shortage.h"

#include "interpose/contexts.h"
#include "interpose/options.h"
#include "interpose/reporting.h"
#include "interpose/session.h"
#include "report/digest.h"
#include "report/places.h"

#include <unistd.h>

/* Some programs probe for memory by failing, so after the first few, one a minute. */
enum { FREE_EXPLANATIONS = 3, QUIET_MS = 60000, MOST_HOLDERS = 4, MOST_FRAMES = 3 };

enum cause {
    CAUSE_INJECTED,
    CAUSE_LIMIT,
    CAUSE_FRAGMENTATION,
    CAUSE_OWN_USE,
    CAUSE_ELSEWHERE,
    CAUSE_HOST
};

static const char *const cause_names[] = {"injected", "limit",          "fragmentation",
                                          "own use",  "held elsewhere", "host memory"};

struct verdict {
    const struct request *request;
    enum cause cause;
    bool is_over_limit, is_last_for_now;
    uint64_t live, stranded, retired, free, elsewhere, limit, capacity;
};

static bool fits(uint64_t size, uint64_t used, uint64_t room)
{
    return used <= room && size <= room - used;
}

static enum cause cause_of(const struct verdict *verdict)
{
    uint64_t size = verdict->request->size;
    if (verdict->request->kind == KIND_PINNED)
        return CAUSE_HOST;
    if (verdict->is_over_limit)
        return verdict->stranded && fits(size, verdict->live, verdict->limit) ? CAUSE_FRAGMENTATION
                                                                              : CAUSE_LIMIT;
    if (size > verdict->free && size - verdict->free <= verdict->stranded)
        return CAUSE_FRAGMENTATION;
    /* A context takes a few per cent of a GPU in any case. */
    bool is_crowded = verdict->elsewhere > verdict->capacity / 20;
    return is_crowded && fits(size, verdict->live, verdict->capacity) ? CAUSE_ELSEWHERE
                                                                      : CAUSE_OWN_USE;
}

static void put_cause(struct writer *out, const struct verdict *verdict)
{
    struct label live_label = size_label(verdict->live);
    const char *live = live_label.text;
    switch (verdict->cause) {
    case CAUSE_INJECTED:
        print(out, "CUDAPOOL_FAIL_AT=%lu made this allocation fail\n", options.fail_at);
        break;
    case CAUSE_LIMIT:
        print(out, "over the limit of %s, with %s in use. Raise CUDAPOOL_LIMIT\n",
              size_label(verdict->limit).text, live);
        break;
    case CAUSE_FRAGMENTATION:
        print(out, "fragmentation%s: %s is free in slabs, but ",
              verdict->is_over_limit ? " under CUDAPOOL_LIMIT" : "",
              size_label(verdict->stranded).text);
        if (verdict->retired)
            print(out, "%s of it cannot be reused, as after an export",
                  size_label(verdict->retired).text);
        else
            put(out, "not in one piece");
        print(out, ". Set %s=0\n",
              options.initial_size.amount ? "CUDAPOOL_INITIAL_SIZE" : "CUDAPOOL_MAX_SHARED");
        break;
    case CAUSE_OWN_USE:
        print(out,
              "the program's own use: it holds %s of %s, and %s is free. No setting helps; free "
              "memory or ask for less\n",
              live, size_label(verdict->capacity).text, size_label(verdict->free).text);
        break;
    case CAUSE_ELSEWHERE:
        print(out,
              "%s of %s is held elsewhere (other processes, contexts, graphs); the program holds "
              "%s. See nvidia-smi; where they use this library too, lower CUDAPOOL_MAX_IDLE\n",
              size_label(verdict->elsewhere).text, size_label(verdict->capacity).text, live);
        break;
    default:
        print(out, "the host has no more memory to pin, with %s pinned\n", live);
    }
}

static void put_explanation(struct snapshot *snapshot, void *data)
{
    const struct verdict *verdict = data;
    const struct request *request = verdict->request;
    enum space space = space_of(request->kind);
    char buffer[4096];
    struct writer out = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                         .escape = ESCAPE_TERMINAL};
    print(&out, "cudapool: out of memory on %s, asking for %s: ",
          space_label(space, request->device).text, size_label(request->size).text);
    put_cause(&out, verdict);
    struct chain chain = chain_of(request->stack, snapshot->stack_depth);
    places_put_chain(&out, &chain, MOST_FRAMES);
    struct site_row *holders = digest_holders(snapshot, space, request->device);
    if (holders && chain.count && verdict->cause != CAUSE_INJECTED) {
        put(&out, "  Largest holders\n");
        places_put_shares(&out, places_group(holders, space, request->device, false), verdict->live,
                          MOST_HOLDERS);
    }
    if (verdict->is_last_for_now)
        put(&out, "  Further failures are explained once a minute; the report counts them all.\n");
    writer_flush(&out);
}

/* Locked. */
static bool may_explain(struct verdict *verdict)
{
    static unsigned explained;
    static uint64_t latest_ms;
    if (explained >= FREE_EXPLANATIONS && session_time_ms() - latest_ms < QUIET_MS)
        return false;
    latest_ms = session_time_ms();
    verdict->is_last_for_now = ++explained == FREE_EXPLANATIONS;
    return true;
}

void shortage_explain(const struct request *request, enum shortage shortage)
{
    struct verdict verdict = {.request = request, .is_over_limit = shortage == SHORTAGE_LIMIT};
    size_t free_bytes = 0, total_bytes;
    const struct context *current = shortage == SHORTAGE_DRIVER ? context_current() : NULL;
    bool knows_free = current && current->device == request->device &&
                      driver.get_free(&free_bytes, &total_bytes) == CUDA_SUCCESS;
    books_lock();
    const struct device *device = &books.devices[request->device];
    const struct total *totals = books.tracker.totals[request->device];
    uint64_t accounted = free_bytes + totals[SPACE_GPU].held_bytes;
    verdict.live = totals[space_of(request->kind)].live_bytes;
    struct pool_stranding stranding = pool_group_stranding(&device->supply.group);
    verdict.stranded = stranding.bytes;
    verdict.retired = stranding.retired_bytes;
    verdict.free = free_bytes;
    verdict.elsewhere =
        knows_free && device->capacity > accounted ? device->capacity - accounted : 0;
    verdict.limit = device->limit;
    verdict.capacity = device->capacity;
    verdict.cause = shortage == SHORTAGE_INJECTED ? CAUSE_INJECTED : cause_of(&verdict);
    fault_record(&books.faults, &(struct fault){.type = FAULT_OUT_OF_MEMORY,
                                                .bytes = request->size,
                                                .cause = cause_names[verdict.cause],
                                                .stack = request->stack});
    books_trace_failure(request);
    bool explains = may_explain(&verdict);
    books_unlock();
    if (explains)
        reporting_with_snapshot(ENDED_BY_REQUEST, put_explanation, &verdict);
}
