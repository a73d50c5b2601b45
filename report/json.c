#include "report/json.h"

#include "report/rows.h"

#include <string.h>

enum { SCHEMA = 1 };

/* Each list that a program can make long has a budget. Past it, rows are summed or counted. */
enum { LIST_BYTES = 16 << 20, BUDGETS = 10, ROW_BYTES = 2 << 20, LONGEST_NAME = 4096 };

/* The three lists of tensors come out of OTHER_BYTES. */
enum { TENSOR_LIST_BYTES = 1 << 20 };

/* The heading, the warnings, the summed rows, and the timelines of every device. */
enum { OTHER_BYTES = 64 << 20 };

_Static_assert(BUDGETS *(LIST_BYTES + ROW_BYTES) + OTHER_BYTES <= JSON_MAX_BYTES, "too large");

struct list {
    struct writer *out, row;
    size_t bytes;
    bool has_rows;
};

static struct list begin_list(struct writer *out, const char *key)
{
    print(out, ",\n\"%s\": [", key);
    return (struct list){.out = out};
}

/* Where to draft the next row, or NULL if the budget is spent. */
static struct writer *draft_row(struct list *list)
{
    static char draft[ROW_BYTES];
    if (list->bytes >= LIST_BYTES)
        return NULL;
    list->row = writer_for_string(draft, sizeof draft);
    list->row.escape = ESCAPE_JSON;
    return &list->row;
}

static struct writer *next_row(struct list *list)
{
    put(list->out, list->has_rows ? ",\n " : "\n ");
    list->has_rows = true;
    return list->out;
}

/* False if the draft was too long to keep. */
static bool keep_row(struct list *list)
{
    list->bytes += list->row.used + sizeof ",\n ";
    if (!list->row.error)
        put_bytes(next_row(list), list->row.buffer, list->row.used);
    return !list->row.error;
}

/* True if the row was listed. */
#define TRY_ROW(list, put_row, ...) \
    (draft_row(list) && (put_row(&(list)->row, __VA_ARGS__), keep_row(list)))

/* For a list that is short by its nature. */
#define PUT_ROWS(out, key, rows, put_row)                                 \
    do {                                                                  \
        struct list list_ = begin_list(out, key);                         \
        for (__typeof__(*(rows)) *row_ = (rows); row_; row_ = row_->next) \
            put_row(next_row(&list_), row_);                              \
        put(out, "]");                                                    \
    } while (0)

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

/* Inlined, gcc would take its copy of a long name for a read past a short one. */
__attribute__((noinline)) static void put_name(struct writer *out, const char *text)
{
    char start[LONGEST_NAME + 1];
    size_t length = strnlen(text, sizeof start);
    if (length <= LONGEST_NAME) {
        print(out, "\"%s\"", text);
        return;
    }
    memcpy(start, text, length--);
    /* Not inside a character. */
    while (length > LONGEST_NAME - 3 && (start[length] & 0xc0) == 0x80)
        length--;
    start[length] = '\0';
    print(out, "\"%s...\"", start);
}

static void put_string(struct writer *out, const char *key, const char *text)
{
    print(out, ", \"%s\": ", key);
    if (text && *text)
        put_name(out, text);
    else
        put(out, "null");
}

static void put_optional(struct writer *out, const char *key, uint64_t value, bool known)
{
    if (known)
        print(out, ", \"%s\": %lu", key, value);
    else
        print(out, ", \"%s\": null", key);
}

static void put_stack(struct writer *out, const char *key, const struct resolved_stack *resolved)
{
    print(out, ", \"%s\": [", key);
    for (unsigned i = 0; i < resolved->count; i++) {
        const struct frame *frame = resolved->frames[i];
        print(out, "%s{\"folded\": %s", i ? ", " : "", truth(frame->folded));
        put(out, frame->is_wrapper ? ", \"wrapper\": true" : "");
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
    put_optional(out, "kept_bytes", row->kept_bytes, true);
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
          kind_table[row->kind].name, row->device, account->allocations, account->frees,
          account->live.bytes, account->live.blocks, account->peak_bytes);
}

static void put_slab(struct writer *out, const struct slab_row *slab)
{
    print(out, "{\"address\": \"0x%lx\", \"bytes\": %lu, \"used\": [", slab->address, slab->bytes);
    for (size_t i = 0; i < slab->run_count; i++)
        print(out, "%s[%lu, %lu]", i ? ", " : "", slab->runs[i].offset, slab->runs[i].bytes);
    put(out, "]}");
}

/* slabs carries one budget through all pools. */
static void put_pool(struct writer *out, const struct pool_row *row, struct list *slabs)
{
    const struct pool_stats *stats = &row->stats;
    print(out,
          "{\"kind\": \"%s\", \"device\": %d, \"requests\": %lu, \"hits\": %lu, "
          "\"driver_allocations\": %lu, \"driver_frees\": %lu, \"reserved_bytes\": %lu, "
          "\"peak_reserved_bytes\": %lu, \"idle_bytes\": %lu, \"estimated_saved_us\": %lu, "
          "\"least_saved_us\": %lu, \"most_saved_us\": %lu, \"reuses\": %lu, "
          "\"slabs\": [",
          kind_table[row->kind].name, row->device, stats->requests, stats->hits, stats->acquired,
          stats->released, stats->reserved_bytes, stats->peak_reserved_bytes, stats->idle_bytes,
          row->saved.likely_us, row->saved.least_us, row->saved.most_us, stats->reuses);
    uint64_t omitted = row->slabs_omitted;
    slabs->has_rows = false;
    for (const struct slab_row *slab = row->slabs; slab; slab = slab->next)
        omitted += !TRY_ROW(slabs, put_slab, slab);
    print(out, "], \"slabs_omitted\": %lu}", omitted);
}

static void put_pools(struct writer *out, const struct pool_row *row)
{
    struct list list = begin_list(out, "pools"), slabs = {.out = out};
    for (; row; row = row->next)
        put_pool(next_row(&list), row, &slabs);
    put(out, "]");
}

static void put_site(struct writer *out, const struct site_row *row, const char *exemption_key,
                     uint64_t summed)
{
    const struct origin *origin = &row->origin;
    print(out,
          "{\"kind\": \"%s\", \"space\": \"%s\", \"device\": %d, \"bytes\": %lu, \"blocks\": %lu, "
          "\"released_by_reset\": %s, \"size_unknown\": %s",
          kind_table[origin->kind].name, space_name(space_of(origin->kind)), origin->device,
          row->amount.bytes, row->amount.blocks, truth(row->released_by_reset),
          truth(origin->size_unknown));
    put_string(out, "scope", origin->scope);
    put_string(out, "library", site_library(row));
    if (row->handle_of)
        put_string(out, "handle_of", row->handle_of);
    if (row->waiting.frees)
        print(out, ", \"wait_us\": %lu, \"others_wait_us\": %lu", row->waiting.ns / 1000,
              row->waiting.others_ns / 1000);
    if (row->duration_ms)
        print(out, ", \"bytes_per_second\": %lu", row_growth_rate(row));
    put(out, row->floors ? ", \"floor_bytes\": [" : "");
    for (int i = 0; row->floors && i < TREND_WINDOWS; i++)
        print(out, "%lu%s", (uint64_t)row->floors[i], i + 1 < TREND_WINDOWS ? ", " : "]");
    put(out, row->is_segment ? ", \"segment\": true" : "");
    if (exemption_key)
        put_string(out, exemption_key, row->exempted_by);
    if (summed)
        put_optional(out, "summed_sites", summed, true);
    put_stack(out, "stack", &row->resolved);
    put(out, "}");
}

/* The sites of one device and kind that were not listed. */
struct rest {
    uint64_t sites;
    struct amount amount;
    bool size_unknown, any_live;
};

/* What is left out becomes rows with no stack, so that the list still adds up. */
static void put_sites_within(struct writer *out, const char *key, const struct site_row *row,
                             const char *exemption_key, size_t budget)
{
    struct rest rests[MAX_DEVICES][KIND_COUNT] = {0};
    struct list list = begin_list(out, key);
    list.bytes = LIST_BYTES - budget;
    for (; row; row = row->next) {
        if (TRY_ROW(&list, put_site, row, exemption_key, 0))
            continue;
        struct rest *rest = &rests[row->origin.device][row->origin.kind];
        rest->sites++;
        rest->amount.bytes += row->amount.bytes;
        rest->amount.blocks += row->amount.blocks;
        rest->size_unknown |= row->origin.size_unknown;
        rest->any_live |= !row->released_by_reset;
    }
    for (int device = 0; device < MAX_DEVICES; device++)
        for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
            const struct rest *rest = &rests[device][kind];
            struct site_row sum = {
                .origin = {.kind = kind, .device = device, .size_unknown = rest->size_unknown},
                .amount = rest->amount,
                .released_by_reset = !rest->any_live,
                .exempted_by = kind_is_tensor(kind) ? NULL : "(various)"};
            if (rest->sites)
                put_site(next_row(&list), &sum, exemption_key, rest->sites);
        }
    put(out, "]");
}

static void put_sites(struct writer *out, const char *key, const struct site_row *row,
                      const char *exemption_key)
{
    put_sites_within(out, key, row, exemption_key, LIST_BYTES);
}

/* These lists are no account, so they simply end with their budget, which they may share. */
static void put_some_sites(struct writer *out, const char *key, const struct site_row *row,
                           bool of_tensors, size_t *spent)
{
    struct list list = begin_list(out, key);
    for (list.bytes = *spent; row; row = row->next)
        if (kind_is_tensor(row->origin.kind) == of_tensors)
            (void)TRY_ROW(&list, put_site, row, NULL, 0);
    *spent = list.bytes;
    put(out, "]");
}

static void put_cache(struct writer *out, const struct cache_row *row)
{
    const struct account *account = &row->account;
    print(out,
          "{\"framework\": \"%s\", \"device\": %d, \"seen\": %s, \"allocations\": %lu, "
          "\"live_bytes\": %lu, \"live_blocks\": %lu, \"peak_bytes\": %lu, "
          "\"workspace_bytes\": %lu, \"reserved_bytes\": %lu, \"peak_reserved_bytes\": %lu}",
          row->framework, row->device, truth(row->kind != KIND_COUNT), account->allocations,
          account->live.bytes, account->live.blocks, account->peak_bytes, row->workspace_bytes,
          row->reserved_bytes, row->peak_reserved_bytes);
}

static void put_tensors(struct writer *out, const struct snapshot *snapshot)
{
    uint64_t live_bytes = 0;
    for (const struct cache_row *row = snapshot->caches; row; row = row->next)
        live_bytes += row->account.live.bytes;
    print(out, ",\n\"tensors\": {\"live_bytes\": %lu", live_bytes);
    PUT_ROWS(out, "caches", snapshot->caches, put_cache);
    put_sites_within(out, "peak", snapshot->peak_tensors, "owner", TENSOR_LIST_BYTES);
    put_sites_within(out, "live", snapshot->live_tensors, "owner", TENSOR_LIST_BYTES);
    put_some_sites(out, "growth", snapshot->growth, true,
                   &(size_t){LIST_BYTES - TENSOR_LIST_BYTES});
    put(out, "}");
}

static void put_moment(struct writer *out, const struct footprint *moment,
                       const struct footprint_row *row)
{
    print(out, "\"time_ms\": %lu, \"bytes\": %lu, \"unexplained_bytes\": %lu", moment->time_ms,
          moment->bytes, moment->unexplained);
    put_optional(out, "driver_bytes", moment->bytes, row->basis != BASIS_PARTS);
    put(out, ", \"parts\": [");
    const char *separator = "";
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (!moment->parts[part])
            continue;
        print(out, "%s{\"name\": \"%s\", \"bytes\": %lu, \"estimated\": %s", separator,
              part_table[part].name, moment->parts[part], truth(part >= FIRST_ESTIMATED_PART));
        if (row->sites[part]) {
            struct resolved_stack lead = resolved_own_part(&row->sites[part]->resolved, 1);
            lead.count = 1;
            put_stack(out, "stack", &lead);
        }
        put(out, "}");
        separator = ", ";
    }
    put(out, "]");
}

static void put_footprint(struct writer *out, const struct footprint_row *row)
{
    static const char *const bases[] = {
        [BASIS_PARTS] = "parts", [BASIS_NVML] = "nvml", [BASIS_NVML_OTHER_PID] = "nvml_other_pid"};
    print(out, "{\"device\": %d, \"basis\": \"%s\", ", row->device, bases[row->basis]);
    put_moment(out, &row->peak, row);
    put(out, ", \"end\": {");
    put_moment(out, &row->end, row);
    put(out, "}}");
}

static void put_library(struct writer *out, const struct library_row *row)
{
    print(out, "{\"space\": \"%s\", \"device\": %d, \"bytes\": %lu", space_name(row->space),
          row->device, row->bytes);
    put_string(out, "library", row->library);
    put(out, "}");
}

static void put_libraries(struct writer *out, const struct library_row *row)
{
    uint64_t rests[MAX_DEVICES][SPACE_COUNT] = {0};
    struct list list = begin_list(out, "peak_by_library");
    for (; row; row = row->next)
        if (!TRY_ROW(&list, put_library, row))
            rests[row->device][row->space] += row->bytes;
    for (int device = 0; device < MAX_DEVICES; device++)
        for (enum space space = 0; space < SPACE_COUNT; space++)
            if (rests[device][space])
                put_library(next_row(&list), &(struct library_row){NULL, space, device, "(various)",
                                                                   rests[device][space]});
    put(out, "]");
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
    put_stack(out, "stack", &row->resolved);
    if (fault->allocated_at)
        put_stack(out, "allocated_at", &row->allocated_at);
    if (fault->freed_at)
        put_stack(out, "freed_at", &row->freed_at);
    put(out, "}");
}

static void put_faults(struct writer *out, const struct fault_row *row, uint64_t omitted)
{
    struct list list = begin_list(out, "errors");
    for (; row; row = row->next)
        if (!TRY_ROW(&list, put_fault, row))
            omitted += row->fault.count;
    print(out, "],\n\"errors_omitted\": %lu", omitted);
}

static void put_arena(struct writer *out, const struct arena_row *row)
{
    put(out, "{\"name\": ");
    put_name(out, row->name);
    print(out, ", \"device\": %d, \"capacity_bytes\": %lu, \"peak_bytes\": %lu}", row->device,
          row->capacity_bytes, row->peak_bytes);
}

static void put_arenas(struct writer *out, const struct arena_row *row)
{
    struct list list = begin_list(out, "arenas");
    uint64_t omitted = 0;
    for (; row; row = row->next)
        omitted += !TRY_ROW(&list, put_arena, row);
    print(out, "],\n\"arenas_omitted\": %lu", omitted);
}

static void put_heading(struct writer *out, const struct snapshot *snapshot)
{
    print(out,
          "{\"schema\": %d, \"version\": \"%s\", \"program\": \"%s\", \"pid\": %d, "
          "\"host\": \"%s\", \"ended_by\": \"%s\"",
          SCHEMA, snapshot->version, snapshot->program, snapshot->pid, snapshot->host,
          ending_name(snapshot->ending));
    put_optional(out, "signal", (uint64_t)snapshot->signal, snapshot->signal != 0);
    put_optional(out, "rank", (uint64_t)snapshot->rank, snapshot->rank >= 0);
    put_string(out, "not_checked", snapshot->not_checked);
    print(out, ", \"fails_gate\": %s", truth(snapshot->fails_gate));
    print(out,
          ",\n\"duration_ms\": %lu, \"complete\": %s, \"leaked_bytes\": %lu, "
          "\"leaked_blocks\": %lu,\n\"options\": {",
          snapshot->duration_ms, truth(!snapshot->not_checked), snapshot->leaked.bytes,
          snapshot->leaked.blocks);
    for (const struct text_row *row = snapshot->options; row; row = row->next) {
        print(out, "\"%s\": ", row->name);
        put_name(out, row->text);
        put(out, row->next ? ", " : "");
    }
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
    put_pools(out, snapshot->pools);
    put_sites(out, "leaks", snapshot->leaks, NULL);
    put_sites(out, "kept", snapshot->kept, "owner");
    put_sites(out, "suppressed", snapshot->suppressed, "pattern");
    put_sites(out, "peak", snapshot->peak, NULL);
    put_libraries(out, snapshot->peak_by_library);
    put_sites(out, "churn", snapshot->churn, NULL);
    size_t spent = 0;
    put_some_sites(out, "growth", snapshot->growth, false, &spent);
    put_some_sites(out, "history", snapshot->history, false, &spent);
    put_some_sites(out, "waits", snapshot->waits, false, &spent);
    print(out, ",\n\"wait_us\": %lu, \"others_wait_us\": %lu", snapshot->waiting.ns / 1000,
          snapshot->waiting.others_ns / 1000);
    put_some_sites(out, "objects", snapshot->objects, false, &spent);
    put(out, ",\n\"history_times_ms\": [");
    for (unsigned i = 0; i < snapshot->window_count; i++)
        print(out, "%s%lu", i ? ", " : "", snapshot->window_times_ms[i]);
    put(out, "]");
    put_tensors(out, snapshot);
    PUT_ROWS(out, "footprint", snapshot->footprints, put_footprint);
    put_faults(out, snapshot->faults, snapshot->faults_omitted);
    put_arenas(out, snapshot->arenas);
    put(out, "}\n");
}

void json_write_changes(struct writer *out, const struct snapshot *snapshot)
{
    out->escape = ESCAPE_JSON;
    print(out, "{\"schema\": %d", SCHEMA);
    put_string(out, "not_checked", snapshot->not_checked);
    PUT_ROWS(out, "caches", snapshot->caches, put_cache);
    put_sites(out, "before", snapshot->changes.before, NULL);
    put_sites(out, "peak", snapshot->changes.peak, NULL);
    put_sites(out, "after", snapshot->changes.after, NULL);
    put(out, "}\n");
}
