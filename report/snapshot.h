/* Everything that one report says. It is copied from the tracker and the pools under their lock,
 * and named and sorted afterwards, without it. It lives in scratch memory. Signal-safe. */
#pragma once

#include "pool/pool.h"
#include "report/footprint.h"
#include "report/symbols/frames.h"
#include "tracker/fault.h"
#include "tracker/tracker.h"

enum ending {
    ENDED_BY_EXIT,
    ENDED_BY_IMMEDIATE_EXIT,
    ENDED_BY_QUICK_EXIT,
    ENDED_BY_EXEC,
    ENDED_BY_SIGNAL,
    ENDED_BY_REQUEST,
    ENDED_UNSEEN /* a state that is saved in case no hook sees the end */
};

static inline const char *ending_name(enum ending ending)
{
    static const char *const names[] = {"exit",   "_exit",   "quick_exit", "exec",
                                        "signal", "request", "unseen"};
    return names[ending];
}

/* The program chose to end, so what is live has leaked. */
static inline bool ending_is_chosen(enum ending ending)
{
    return ending < ENDED_BY_SIGNAL;
}

struct text_row {
    struct text_row *next;
    const char *name; /* options only */
    const char *text;
};

struct total_row {
    struct total_row *next;
    enum space space;
    int device;
    uint64_t allocations, frees, kept_bytes;
    struct total total;
    uint64_t limit_bytes, capacity_bytes; /* UINT64_MAX where there is none */
};

struct memory_row {
    struct memory_row *next;
    enum kind kind;
    int device;
    struct account account;
};

/* A framework's cache on one GPU. */
struct cache_row {
    struct cache_row *next;
    const char *framework;
    int device;
    enum kind kind; /* of what it hands out, or KIND_COUNT if that is not seen */
    struct account account;
    uint64_t reserved_bytes, peak_reserved_bytes; /* its segments; 0 without stacks */
    uint64_t workspace_bytes;                     /* a part of what is live */
};

struct slab_row {
    struct slab_row *next;
    uint64_t address, bytes;
    size_t run_count;
    struct used_run {
        uint64_t offset, bytes;
    } runs[];
};

struct pool_row {
    struct pool_row *next;
    enum kind kind;
    int device; /* -1 for pinned memory */
    struct pool_stats stats;
    uint64_t max_idle, max_shared;
    struct saving {
        uint64_t least_us, likely_us, most_us;
    } saved;
    struct slab_row *slabs;
    uint64_t slabs_omitted;
};

struct site_copy {
    struct site_copy *next;
    struct origin origin;
    struct amount live, at_peak, temporary, reset, at_mark, at_recent_peak;
    struct waiting waiting;
    uint64_t held_blocks; /* by its stack in all scopes, with those that a reset released */
    bool repeats;         /* see repetition_is_endless */
    /* Only one of the sites that share a trend has these. */
    struct growth growth;
    float *floors;                 /* or NULL */
    struct repetition *repetition; /* of what is live, or NULL */
    bool is_named;
    bool is_segment; /* of a cache whose contents are seen */
    struct resolved_stack resolved;
};

struct site_row {
    struct site_row *next, *next_alike;
    struct origin origin;
    struct resolved_stack resolved;
    struct resolved_stack key; /* the frames by which rows are joined */
    struct amount amount;
    struct waiting waiting;
    uint64_t duration_ms;  /* of growth */
    float *floors;         /* in history */
    const char *handle_of; /* the library whose handles these are; blocks then counts those */
    /* While loops are joined: */
    struct repetition *repetition;
    uint64_t library_path; /* a hash of the addresses under the user's call */

    unsigned hash;
    bool released_by_reset, is_segment;
    const char *exempted_by; /* the owner of kept memory, or the pattern of a suppressed leak */
};

struct library_row {
    struct library_row *next;
    enum space space;
    int device;
    const char *library;
    uint64_t bytes;
};

struct fault_row {
    struct fault_row *next;
    struct fault fault;
    struct resolved_stack resolved, allocated_at, freed_at;
};

struct footprint_row {
    struct footprint_row *next;
    int device;
    enum basis basis;
    struct footprint peak, end;
    const struct site_row *sites[PART_COUNT]; /* where most of each part is from, if anywhere */
};

struct arena_row {
    struct arena_row *next;
    const char *name;
    int device;
    uint64_t capacity_bytes, peak_bytes;
};

struct snapshot {
    /* The caller fills these. */
    const char *version, *program, *host;
    int pid, rank; /* rank is -1 outside a job */
    enum ending ending;
    int signal;
    uint64_t duration_ms;
    unsigned stack_depth;
    bool pytorch_caches;
    bool frees_wait; /* for the whole context */
    bool incomplete, fails_gate;
    const char *not_checked; /* why an absence of leaks proves nothing, or NULL */
    struct text_row *options, *warnings;
    struct arena_row *arenas;

    /* The functions below fill these. */
    struct total_row *totals;
    struct memory_row *memory;
    struct pool_row *pools;
    struct site_copy *sites, *object_sites, *tensor_sites;
    struct cache_row *caches;
    struct footprint_row *footprints;
    struct waiting waiting;
    unsigned window_count;
    uint64_t window_times_ms[TREND_WINDOWS];
    struct fault_row *faults;
    uint64_t faults_omitted;

    /* The digests and advice.h fill these. Site lists have the largest first. */
    struct site_row *leaks, *kept, *suppressed, *peak, *churn, *growth, *history, *objects, *waits;
    struct site_row *leaks_by_line; /* joined where they differ only in folded frames */
    struct site_row *peak_tensors, *live_tensors; /* those that grew are in growth */
    struct {
        struct site_row *before, *peak, *after;
    } changes;
    struct amount leaked;
    struct library_row *peak_by_library;
    struct text_row *advice;
};

void snapshot_add_tracker(struct snapshot *snapshot, const struct tracker *tracker);
void snapshot_add_objects(struct snapshot *snapshot, const struct tracker *objects);
/* Leaves out the kinds of which some have been lost. */
void snapshot_add_tensors(struct snapshot *snapshot, const struct tracker *tensors,
                          const bool has_lost[KIND_COUNT]);
void snapshot_add_footprint(struct snapshot *snapshot, const struct footprint_row *row);
void snapshot_add_fault(struct snapshot *snapshot, const struct fault *fault);
void snapshot_add_faults(struct snapshot *snapshot, const struct fault_log *log);

/* Skips a group that was never used. fastest_ns is its quickest driver allocation. Leave out the
 * slabs unless the pool's lock is held. */
void snapshot_add_pool(struct snapshot *snapshot, enum kind kind, int device,
                       const struct pool_group *group, uint64_t fastest_ns, bool with_slabs);

/* Appends a row; text is copied and name is not. */
void snapshot_add_text(struct text_row **list, const char *name, const char *text);
