/* How what one stack holds has changed through the run, whatever its scope or context.
 *
 * Time is counted in ticks: allocations, launches and transfers. So a program that sleeps stands
 * still, and one that frees everything at exit does so in no time. The tracker's lock guards it. */
#pragma once

#include "tracker/kind.h"

#include <stdatomic.h>
#include <stdint.h>

enum { TREND_WINDOWS = 32 };

struct amount {
    uint64_t bytes, blocks;
};

/* The first two take no lock, and may lose a count. */
extern struct activity {
    _Atomic uint64_t launches, transfers;
    uint64_t allocations, frees;
} activity;

static inline void activity_count(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

static inline uint64_t activity_work(void)
{
    return atomic_load_explicit(&activity.launches, memory_order_relaxed) +
           atomic_load_explicit(&activity.transfers, memory_order_relaxed);
}

/* Where the run had got to. */
struct progress {
    uint64_t work, steps; /* steps are launches and frees */
};

static inline struct progress activity_progress(void)
{
    uint64_t launches = atomic_load_explicit(&activity.launches, memory_order_relaxed);
    return (struct progress){activity_work(), launches + activity.frees};
}

/* A rise is an allocation that leaves more live than the one before it did. */
struct rise {
    struct amount live;
    struct progress progress;
    uint64_t launches, time_ms;
    const void *thread;
};

struct trend {
    struct amount live, after_allocation;
    uint64_t floor, next_tick; /* the least live in this window, and when that ends */
    /* Since it last held nothing: */
    struct progress start;
    uint32_t rises;
    uint32_t rounds; /* the weight of those that followed some work */
    uint32_t steps;  /* those that followed a launch or a free */
    uint64_t first_work, first_ms;
    struct rise last;

    unsigned window, width_bits;
    float floors[TREND_WINDOWS];
    struct trend *next; /* of its stack */
    enum kind kind;
    int device;
    unsigned sites, snapshot_number;
};

void trend_advance(struct trend *trend, uint64_t time_ms);
void trend_rise(struct trend *trend, const void *thread, uint64_t time_ms);

static inline void trend_catch_up(struct trend *trend, uint64_t time_ms)
{
    if (activity_work() + activity.allocations >= trend->next_tick)
        trend_advance(trend, time_ms);
}

static inline void trend_add(struct trend *trend, uint64_t bytes, const void *thread,
                             uint64_t time_ms)
{
    activity.allocations++;
    trend_catch_up(trend, time_ms);
    trend->live.bytes += bytes;
    if (!trend->live.blocks++) {
        trend->rises = 0;
        trend->start = activity_progress();
    } else if (trend->live.blocks > trend->after_allocation.blocks ||
               trend->live.bytes > trend->after_allocation.bytes) {
        trend_rise(trend, thread, time_ms);
    }
    trend->after_allocation = trend->live;
}

/* Either may be negative, in two's complement. */
static inline void trend_subtract(struct trend *trend, uint64_t bytes, uint64_t blocks,
                                  uint64_t time_ms)
{
    trend_catch_up(trend, time_ms);
    trend->live.bytes -= bytes;
    trend->live.blocks -= blocks;
    if (trend->live.bytes < trend->floor)
        trend->floor = trend->live.bytes;
}

/* ---- Verdicts. These change nothing, and are signal-safe. ---- */

/* The least that was live in each window of the run so far. Returns their number. */
unsigned trend_floors(const struct trend *trend, float floors[TREND_WINDOWS]);

/* When each of those windows began, and their number. */
unsigned trend_window_times(uint64_t times_ms[TREND_WINDOWS]);

/* How the things that a site never released were made. */
struct repetition {
    struct amount held;
    uint64_t rises, rounds, steps;
    uint64_t first_work, last_work, end_work;
    struct progress start;
};

struct repetition trend_repetition(const struct trend *trend, struct amount held);

/* Adds another copy of one loop's body. Give the copies in the order of their first use, or the
 * reverse. */
void repetition_join(struct repetition *sum, const struct repetition *copy);

/* Whether things went on being made between pieces of work, as in a set-up they do not. */
bool repetition_is_endless(const struct repetition *made, enum kind kind);

struct growth {
    struct amount amount; /* zero unless the floor kept rising to the end */
    uint64_t duration_ms;
    bool is_by_replacing; /* with larger blocks, and not by adding more */
};

struct growth trend_growth(const struct trend *trend);
