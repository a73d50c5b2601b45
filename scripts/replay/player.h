/* Plays a trace's events on an imagined GPU and keeps the figures. Its memory grows with the live
 * blocks, not with the length of the trace. */
#pragma once

#include "report/trace.h"
#include "scripts/replay/gpu.h"
#include "tracker/hash.h"

enum { FAILURES_KEPT = 5 };

/* Rows that do not square with the ones before them. */
enum oddity { ODD_UNKNOWN_FREE, ODD_MISSING_FREE, ODD_FREE_SIZE, ODD_NULL_BLOCK, ODDITY_COUNT };

struct failure {
    uint64_t line, size;
    uint64_t used_bytes, held_bytes; /* by the program, and from the driver, at that moment */
};

struct traced_block {
    uint64_t address; /* as in the trace */
    uint64_t size;
    struct range *range;
    bool is_served; /* one that failed is kept too, so that its free is expected */
    UT_hash_handle hh;
};

/* Zero it, then start its gpu. */
struct player {
    struct gpu gpu;
    struct traced_block *blocks;
    uint64_t allocations, empty_rows;
    uint64_t requested_bytes, peak_requested_bytes, peak_line;
    uint64_t used_bytes; /* requested_bytes, less what failed */
    uint64_t recorded_failures, recorded_failures_served;
    uint64_t failure_count;
    struct failure failures[FAILURES_KEPT];
    struct {
        uint64_t count, first_line;
    } oddities[ODDITY_COUNT];
};

/* Returns NULL, or why the replay cannot go on. */
const char *player_play(struct player *player, const struct trace_event *event, uint64_t line);
