/* What the program holds: live blocks by key, and counters by site, kind and device. It knows no
 * CUDA. A zeroed tracker is empty. The caller holds one lock over every call.
 *
 * A crash handler can read the list of sites unlocked: a site that is taken off it still leads back
 * to it, until tracker_free_dropped. */
#pragma once

#include "tracker/block_table.h"
#include "tracker/kind.h"
#include "tracker/stacks/stack.h"
#include "tracker/timeline.h"
#include "tracker/trend.h"

/* A block that lives no longer than this counts as short-lived. */
enum { TRACKER_TEMPORARY_MS = 100, TRACKER_FREED_MEMORY = 1 << 14 };

/* Where an allocation comes from. */
struct origin {
    struct stack *stack;
    const char *scope; /* compared by address; may be NULL */
    union {
        struct context *context; /* the caller's own */
        struct stack *native;    /* of a tensor whose stack is Python's alone; mostly NULL */
    };
    enum kind kind;
    int device;
    bool size_unknown;
    const void *thread; /* tells callers apart, and is no part of the site */
};

/* What frees have spent waiting for the GPU. */
struct waiting {
    uint64_t frees, ns;
    uint64_t others_ns; /* a part of that: the freeing thread's own work was already done */
};

static inline void waiting_add(struct waiting *sum, struct waiting more)
{
    *sum = (struct waiting){sum->frees + more.frees, sum->ns + more.ns,
                            sum->others_ns + more.others_ns};
}

struct site {
    struct origin origin;
    struct account *account;
    struct total *total;
    struct trend *trend;
    struct amount live;
    struct amount at_peak; /* may be stale; see tracker_at_peak */
    uint64_t peak_number;
    struct amount temporary;
    struct waiting waiting;
    struct amount reset; /* never freed, but released with their context */
    struct amount at_mark, at_recent_peak;
    struct site *next, *next_dropped;
    bool is_recent; /* only within tracker_drop_idle */
    UT_hash_handle hh;
};

struct block {
    uint64_t key; /* an address, or a handle that the caller has tagged */
    uint64_t size;
    struct site *site;
    uint64_t serial : 48; /* never reused */
    /* The caller's own, and zero at first. */
    uint64_t flags : 16;
    union {
        struct range *range;
        struct block *next_spare;
    };
    union {
        uint32_t export_slot;      /* of a pooled block */
        uint32_t padding;          /* of a stream-ordered one that the driver served */
        uint32_t extra_references; /* to one from cuMemCreate */
    };
    uint32_t born_ms;
};

struct account {
    uint64_t allocations, frees;
    struct amount live;
    uint64_t peak_bytes;
};

/* One space of one device. */
struct total {
    uint64_t live_bytes, peak_bytes;
    uint64_t recent_peak_bytes; /* since the mark */
    uint64_t recent_number;     /* counts those peaks */
    uint64_t peak_number;       /* what that count was at the highest of all */
    uint64_t peak_time_ms;
    uint64_t held_bytes; /* from the driver, slabs included; the caller keeps it */
    struct timeline *timeline;
};

struct freed_block {
    uint64_t key, size;
    struct site *site;
    struct stack *freed_at;
};

struct tracker {
    struct block_table blocks;
    struct waiting waiting;
    struct block *spare_blocks;
    unsigned spare_count;
    uint64_t last_serial;
    struct site *sites, *site_table, *dropped_sites;
    bool incomplete; /* some block or figure could not be recorded */
    struct account accounts[MAX_DEVICES][KIND_COUNT];
    struct total totals[MAX_DEVICES][SPACE_COUNT];
    uint64_t freed_count;
    struct freed_block freed[TRACKER_FREED_MEMORY];
};

/* key is not 0 and not live. Returns NULL, and counts nothing, when host memory is out. */
struct block *tracker_add(struct tracker *tracker, uint64_t key, uint64_t size,
                          const struct origin *origin, uint64_t time_ms);

struct block *tracker_find(const struct tracker *tracker, uint64_t key);

/* Both end the block's record: it was freed by the program, or went with its context. */
void tracker_remove(struct tracker *tracker, struct block *block, struct stack *freed_at,
                    uint64_t time_ms);
void tracker_remove_reset(struct tracker *tracker, struct block *block, uint64_t time_ms);

/* For an object, whose memory can change. */
void tracker_resize(struct block *block, uint64_t size, uint64_t time_ms);

/* The live block after this one, or the first after NULL. A walk may remove a block once it has the
 * next, and may add none. */
struct block *tracker_next(const struct tracker *tracker, const struct block *block);

/* The latest free of key among the last TRACKER_FREED_MEMORY, or NULL. Linear. */
const struct freed_block *tracker_find_freed(const struct tracker *tracker, uint64_t key);

/* What the site held when its space last reached a new peak. */
struct amount tracker_at_peak(const struct site *site);

/* The same since the last mark, which notes what each site holds and starts that peak afresh. */
struct amount tracker_at_recent_peak(const struct site *site);
void tracker_set_mark(struct tracker *tracker);

void tracker_reset_peak(struct tracker *tracker, int device, uint64_t time_ms);

static inline size_t tracker_site_count(const struct tracker *tracker)
{
    return HASH_COUNT(tracker->site_table);
}

/* Takes off the list the sites that hold nothing, had no share in a peak or the mark and made none
 * of the remembered frees, except for at most spared of those with the most short-lived blocks. A
 * scope's short-lived blocks pass to the same stack with no scope. */
void tracker_drop_idle(struct tracker *tracker, size_t spared);

/* Frees those sites, once no reader can be on one. */
void tracker_free_dropped(struct tracker *tracker);

/* Marks every stack that the tracker points to. */
void tracker_mark_stacks(const struct tracker *tracker);
