#include "scripts/replay/summary.h"

#define LABEL "  %-20s"

static void put_verdict(struct writer *out, const struct player *player)
{
    const struct gpu *gpu = &player->gpu;
    bool is_limited = gpu->limit.bytes < gpu->capacity;
    if (player->failure_count)
        print(out, "%s of ", count_label(player->failure_count).text);
    print(out, "%s allocation%s %s ", count_label(player->allocations).text,
          plural(player->allocations), player->failure_count ? "failed" : "succeeded");
    if (is_limited)
        print(out, "under a limit of %s ", size_label(gpu->limit.bytes).text);
    print(out, "on a GPU of %s\n\n", size_label(gpu->capacity).text);
}

static void put_size(struct writer *out, const char *label, uint64_t bytes)
{
    print(out, LABEL "%s (%s bytes)", label, size_label(bytes).text, count_label(bytes).text);
}

static void put_count(struct writer *out, const char *label, uint64_t count, const char *remark)
{
    print(out, LABEL "%s%s\n", label, count_label(count).text, remark);
}

static void put_any(struct writer *out, const char *label, uint64_t count, const char *remark)
{
    if (count)
        put_count(out, label, count, remark);
}

static void put_memory(struct writer *out, const struct player *player)
{
    const struct gpu *gpu = &player->gpu;
    put_size(out, "Peak requested", player->peak_requested_bytes);
    if (player->peak_line)
        print(out, ", at line %lu", player->peak_line);
    put(out, "\n");
    put_size(out, "Peak reserved", gpu->peak_held_bytes);
    put(out, "\n");
    if (gpu->group.stats.peak_reserved_bytes != gpu->peak_held_bytes) {
        put_size(out, "Peak in slabs", gpu->group.stats.peak_reserved_bytes);
        put(out, "\n");
    }
    put_size(out, "Never freed", player->requested_bytes);
    put(out, "\n");
}

static void put_calls(struct writer *out, const struct player *player)
{
    const struct gpu *gpu = &player->gpu;
    const struct pool_stats *stats = &gpu->group.stats;
    put_count(out, "Driver allocations", stats->acquired + gpu->unpooled_allocations, "");
    put_count(out, "Driver frees", stats->released + gpu->unpooled_frees, "");
    put_any(out, "Unpooled", gpu->unpooled_allocations, " served by the driver at the exact size");
    put_any(out, "Idle cap misses", stats->missed_after_shed,
            " for memory that CUDAPOOL_MAX_IDLE had sent back");
    put_any(out, "Refused to share", stats->refused_to_share,
            " passed over an idle slab because of CUDAPOOL_MAX_SHARED");
    put_any(out, "Empty rows", player->empty_rows, " with a null pointer or no bytes, skipped");
    if (player->recorded_failures)
        print(out, LABEL "%s, of which %s would now succeed\n", "Recorded failures",
              count_label(player->recorded_failures).text,
              count_label(player->recorded_failures_served).text);
}

static void put_failures(struct writer *out, const struct player *player)
{
    if (player->failure_count)
        put(out, "\nFailed\n");
    for (uint64_t i = 0; i < player->failure_count && i < FAILURES_KEPT; i++) {
        const struct failure *failure = &player->failures[i];
        print(out, "  line %lu: %s, with %s in use and %s reserved\n", failure->line,
              size_label(failure->size).text, size_label(failure->used_bytes).text,
              size_label(failure->held_bytes).text);
    }
    if (player->failure_count > FAILURES_KEPT)
        print(out, "  and %s more\n", count_label(player->failure_count - FAILURES_KEPT).text);
}

void summary_write(struct writer *out, const struct player *player)
{
    const struct pool_stats *stats = &player->gpu.group.stats;
    put_verdict(out, player);
    print(out, LABEL "%s (%s of %s pooled allocations)\n", "Hit rate",
          share_label(stats->hits, stats->requests).text, count_label(stats->hits).text,
          count_label(stats->requests).text);
    put_memory(out, player);
    put_calls(out, player);
    put_failures(out, player);
}

void summary_warn(const struct player *player, void (*warn)(const char *line))
{
    static const char *const oddities[ODDITY_COUNT] = {
        [ODD_UNKNOWN_FREE] = "a free of a pointer that is not live was skipped",
        [ODD_MISSING_FREE] = "a live pointer is allocated again; its old block was taken as freed",
        [ODD_FREE_SIZE] = "a free's size is not its block's; the allocation's size was used",
        [ODD_NULL_BLOCK] = "an allocation that gave a null pointer was skipped",
    };
    char line[200];
    for (enum oddity oddity = 0; oddity < ODDITY_COUNT; oddity++) {
        uint64_t count = player->oddities[oddity].count;
        if (!count)
            continue;
        struct writer writer = writer_for_string(line, sizeof line);
        print(&writer, "line %lu: %s (%s such row%s)", player->oddities[oddity].first_line,
              oddities[oddity], count_label(count).text, plural(count));
        warn(line);
    }
    if (player->gpu.refused_initial_bytes) {
        struct writer writer = writer_for_string(line, sizeof line);
        print(&writer, "CUDAPOOL_INITIAL_SIZE: %s does not fit; the pool grew as needed",
              size_label(player->gpu.refused_initial_bytes).text);
        warn(line);
    }
}
