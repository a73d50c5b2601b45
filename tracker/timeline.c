#include "tracker/timeline.h"

static uint64_t interval_start(const struct timeline *timeline, uint64_t time_ms)
{
    return time_ms >> timeline->width_bits << timeline->width_bits;
}

static void widen(struct timeline *timeline)
{
    unsigned count = 0;
    timeline->width_bits++;
    for (unsigned i = 0; i < timeline->count; i++) {
        struct timeline_point point = timeline->points[i];
        point.time_ms = interval_start(timeline, point.time_ms);
        if (count && timeline->points[count - 1].time_ms == point.time_ms) {
            const struct timeline_point *earlier = &timeline->points[--count];
            if (earlier->most_live > point.most_live)
                point.most_live = earlier->most_live;
            if (earlier->most_held > point.most_held)
                point.most_held = earlier->most_held;
        }
        timeline->points[count++] = point;
    }
    timeline->count = count;
}

void timeline_advance(struct timeline *timeline, uint64_t time_ms)
{
    while (timeline->count == TIMELINE_POINTS)
        widen(timeline);
    uint64_t start = interval_start(timeline, time_ms), live = 0;
    timeline->next_ms = start + (1ULL << timeline->width_bits);
    if (timeline->count) {
        const struct timeline_point *last = &timeline->points[timeline->count - 1];
        if (last->time_ms >= start)
            return;
        live = last->last_live;
    }
    timeline->points[timeline->count++] = (struct timeline_point){start, live, live, live};
}
