/* Memory over time in a fixed number of intervals. When they run out, neighbours are joined and
 * keep their higher mark, so the peak is never lost. A zeroed timeline is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TIMELINE_POINTS = 512 };

struct timeline_point {
    uint64_t time_ms; /* when the interval starts */
    uint64_t most_live, most_held;
    uint64_t last_live;
};

struct timeline {
    unsigned count;
    uint64_t next_ms;    /* when the last interval ends */
    unsigned width_bits; /* an interval lasts 1 << width_bits ms */
    struct timeline_point points[TIMELINE_POINTS];
};

/* Starts the interval that holds time_ms, unless joining made the last one reach it. */
void timeline_advance(struct timeline *timeline, uint64_t time_ms);

static inline void timeline_record(struct timeline *timeline, uint64_t time_ms, uint64_t live,
                                   uint64_t held)
{
    if (time_ms >= timeline->next_ms)
        timeline_advance(timeline, time_ms);
    struct timeline_point *point = &timeline->points[timeline->count - 1];
    if (live > point->most_live)
        point->most_live = live;
    if (held > point->most_held)
        point->most_held = held;
    point->last_live = live;
}
