#include "report/json.h"

#include "report/digest.h"

enum { SCHEMA = 1 };

/* Writes a list under key, with one row on each line. */
#define PUT_ROWS(out, key, rows, put_row)                                   \
    do {                                                                    \
        print(out, ",\n\"%s\": [", key);                                    \
        for (__typeof__(&*(rows)) row_ = (rows); row_; row_ = row_->next) { \
            put(out, "\n ");                                                \
            put_row(out, row_);                                             \
            put(out, row_->next ? "," : "");                                \
        }                                                                   \
        put(out, "]");                                                      \
    } while (0)

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void put_string(struct writer *out, const char *key, const char *text)
{
    if (text && *text)
        print(out, ", \"%s\": \"%s\"", key, text);
    else
        print(out, ", \"%s\": null", key);
}

static void put_optional(struct writer *out, const char *key, uint64_t value, bool known)
{
    if (known)
        print(out, ", \"%s\": %lu", key, value);
    else
        print(out, ", \"%s\": null", key);
}

static void put_chain(struct writer *out, const char *key, const struct chain *chain)
{
    print(out, ", \"%s\": [", key);
    for (unsigned i = 0; i < chain->count; i++) {
        const struct frame *frame = chain->frames[i];
        print(out, "%s{\"folded\": %s", i ? ", " : "", truth(frame->folded));
        put_string(out, "function", frame->function);
        put_string(out, "short", frame->short_name);
        put_string(out, "file", frame->file);
        put_optional(out, "line", (uint64_t)frame->line, frame->line > 0);
        put_string(out, "module", frame->module ? frame->module->path : NULL);
        put_optional(out, "offset", frame->offset, frame->offset != 0);
        put_string(out, "build_id", frame->module ? frame->module->build_id : NULL);
        put(out, "}");
    }
    put(out, "]");
}

static void put_text(struct writer *out, const struct text_row *row)
{
    print(out, "\"%s\"", row->text);
}

static void put_total(struct writer *out, const struct total_row *row)
{
    const struct total *total = &row->total;
    print(out,
          "{\"space\": \"%s\", \"device\": %d, \"allocations\": %lu, \"frees\": %lu, "
          "\"live_bytes\": %lu, \"peak_bytes\": %lu, \"peak_time_ms\": %lu",
          space_name(row->space), row->device, row->allocations, row->frees, total->live_bytes,
          total->peak_bytes, total->peak_time_ms);
    put_optional(out, "limit_bytes", row->limit_bytes, row->limit_bytes != UINT64_MAX);
    put_optional(out, "capacity_bytes", row->capacity_bytes, row->capacity_bytes != UINT64_MAX);
    put(out, ", \"timeline\": [");
    for (unsigned i = 0; total->timeline && i < total->timeline->count; i++) {
        const struct timeline_point *point = &total->timeline->points[i];
        print(out,
              "%s{\"time_ms\": %lu, \"live_bytes\": %lu, \"end_bytes\": %lu, "
              "\"reserved_bytes\": %lu}",
              i ? ", " : "", point->time_ms, point->most_live, point->last_live, point->most_held);
    }
    put(out, "]}");
}

static void put_memory(struct writer *out, const struct memory_row *row)
{
    const struct account *account = &row->account;
    print(out,
          "{\"kind\": \"%s\", \"device\": %d, \"allocations\": %lu, \"frees\": %lu, "
          "\"live_bytes\": %lu, \"live_blocks\": %lu, \"peak_bytes\": %lu}",
          kind_name(row->kind), row->device, account->allocations, account->frees,
          account->live.bytes, account->live.blocks, account->peak_bytes);
}

static void put_pool(struct writer *out, const struct pool_row *row)
{
    const struct pool_stats *stats = &row->stats;
    print(out,
          "{\"kind\": \"%s\", \"device\": %d, \"requests\": %lu, \"hits\": %lu, "
          "\"driver_allocations\": %lu, \"driver_frees\": %lu, \"reserved_bytes\": %lu, "
          "\"peak_reserved_bytes\": %lu, \"idle_bytes\": %lu, \"estimated_saved_us\": %lu, "
          "\"slabs_omitted\": %lu, \"slabs\": [",
          kind_name(row->kind), row->device, stats->requests, stats->hits, stats->acquired,
          stats->released, stats->reserved_bytes, stats->peak_reserved_bytes, stats->idle_bytes,
          row->saved_us, row->slabs_omitted);
    for (const struct slab_row *slab = row->slabs; slab; slab = slab->next) {
        print(out, "{\"address\": \"0x%lx\", \"bytes\": %lu, \"used\": [", slab->address,
              slab->bytes);
        for (size_t i = 0; i < slab->run_count; i++)
            print(out, "%s[%lu, %lu]", i ? ", " : "", slab->runs[i].offset, slab->runs[i].bytes);
        put(out, slab->next ? "]}, " : "]}");
    }
    put(out, "]}");
}

static void put_excused(struct writer *out, const struct site_row *row, const char *excuse_key)
{
    const struct origin *origin = &row->origin;
    print(out,
          "{\"kind\": \"%s\", \"space\": \"%s\", \"device\": %d, \"bytes\": %lu, \"blocks\": %lu, "
          "\"released_by_reset\": %s, \"size_unknown\": %s",
          kind_name(origin->kind), space_name(space_of(origin->kind)), origin->device,
          row->amount.bytes, row->amount.blocks, truth(row->released_by_reset),
          truth(origin->size_unknown));
    put_string(out, "scope", origin->scope);
    put_string(out, "library", site_library(row));
    if (excuse_key)
        put_string(out, excuse_key, row->excuse);
    put_chain(out, "stack", &row->chain);
    put(out, "}");
}

static void put_site(struct writer *out, const struct site_row *row)
{
    put_excused(out, row, NULL);
}

static void put_kept(struct writer *out, const struct site_row *row)
{
    put_excused(out, row, "owner");
}

static void put_suppressed(struct writer *out, const struct site_row *row)
{
    put_excused(out, row, "pattern");
}

static void put_library(struct writer *out, const struct library_row *row)
{
    print(out, "{\"space\": \"%s\", \"device\": %d, \"bytes\": %lu", space_name(row->space),
          row->device, row->bytes);
    put_string(out, "library", row->library);
    put(out, "}");
}

static void put_fault(struct writer *out, const struct fault_row *row)
{
    static const char *const types[] = {[FAULT_DOUBLE_FREE] = "double_free",
                                        [FAULT_INTERIOR_FREE] = "interior_free",
                                        [FAULT_UNKNOWN_FREE] = "unknown_free",
                                        [FAULT_WRONG_KIND_FREE] = "wrong_kind_free",
                                        [FAULT_OUT_OF_MEMORY] = "out_of_memory"};
    const struct fault *fault = &row->fault;
    print(out, "{\"type\": \"%s\", \"count\": %lu, \"address\": \"0x%lx\", \"bytes\": %lu",
          types[fault->type], fault->count, fault->address, fault->bytes);
    put_string(out, "cause", fault->cause);
    put_chain(out, "stack", &row->chain);
    if (fault->allocated_at)
        put_chain(out, "allocated_at", &row->allocated_at);
    if (fault->freed_at)
        put_chain(out, "freed_at", &row->freed_at);
    put(out, "}");
}

static void put_arena(struct writer *out, const struct arena_row *row)
{
    print(out, "{\"name\": \"%s\", \"device\": %d, \"capacity_bytes\": %lu, \"peak_bytes\": %lu}",
          row->name, row->device, row->capacity_bytes, row->peak_bytes);
}

static void put_heading(struct writer *out, const struct snapshot *snapshot)
{
    static const char *const endings[] = {
        [ENDED_BY_EXIT] = "exit", [ENDED_BY_SIGNAL] = "signal", [ENDED_BY_REQUEST] = "request"};
    print(out,
          "{\"schema\": %d, \"version\": \"%s\", \"program\": \"%s\", \"pid\": %d, "
          "\"host\": \"%s\", \"ended_by\": \"%s\"",
          SCHEMA, snapshot->version, snapshot->program, snapshot->pid, snapshot->host,
          endings[snapshot->ending]);
    put_optional(out, "signal", (uint64_t)snapshot->signal, snapshot->signal != 0);
    put_optional(out, "rank", (uint64_t)snapshot->rank, snapshot->rank >= 0);
    print(out,
          ",\n\"duration_ms\": %lu, \"complete\": %s, \"leaked_bytes\": %lu, "
          "\"leaked_blocks\": %lu, \"errors_omitted\": %lu,\n\"options\": {",
          snapshot->duration_ms, truth(!snapshot->incomplete), snapshot->leaked.bytes,
          snapshot->leaked.blocks, snapshot->faults_omitted);
    for (const struct text_row *row = snapshot->options; row; row = row->next)
        print(out, "\"%s\": \"%s\"%s", row->name, row->text, row->next ? ", " : "");
    put(out, "}");
}

void json_write(struct writer *out, const struct snapshot *snapshot)
{
    out->escape = ESCAPE_JSON;
    put_heading(out, snapshot);
    PUT_ROWS(out, "warnings", snapshot->warnings, put_text);
    PUT_ROWS(out, "advice", snapshot->advice, put_text);
    PUT_ROWS(out, "totals", snapshot->totals, put_total);
    PUT_ROWS(out, "memory", snapshot->memory, put_memory);
    PUT_ROWS(out, "pools", snapshot->pools, put_pool);
    PUT_ROWS(out, "leaks", snapshot->leaks, put_site);
    PUT_ROWS(out, "kept", snapshot->kept, put_kept);
    PUT_ROWS(out, "suppressed", snapshot->suppressed, put_suppressed);
    PUT_ROWS(out, "peak", snapshot->peak, put_site);
    PUT_ROWS(out, "peak_by_library", snapshot->peak_by_library, put_library);
    PUT_ROWS(out, "churn", snapshot->churn, put_site);
    PUT_ROWS(out, "errors", snapshot->faults, put_fault);
    PUT_ROWS(out, "arenas", snapshot->arenas, put_arena);
    put(out, "}\n");
}
