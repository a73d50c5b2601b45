#include "tracker/trend.h"

#include <stddef.h>

/* Threads that each set themselves up look like a loop, so their rounds weigh less. */
enum { OWN_ROUND = 16, OTHER_THREADS_ROUND = 1 };

/* Tidy programs make up to 32 streams or events while they already work, but few large things. */
enum { HEAVY_ROUNDS = 4, LIGHT_ROUNDS = 33, ENDLESS_ROUNDS = 256, HEAVY_BYTES = 8 << 20 };

enum {
    GROWTH_STEPS = 12,
    GROWTH_MS = 200,
    LEAST_GROWTH_BYTES = 1 << 20,
    LEAST_GROWTH_BLOCKS = 256
};

struct activity activity;

/* When each window was first seen. Like a trend's, these are joined in pairs when they run out. */
static struct {
    unsigned count, width_bits;
    uint64_t times_ms[TREND_WINDOWS];
} windows;

static uint64_t tick_now(void)
{
    return activity_work() + activity.allocations;
}

static unsigned width_at(uint64_t tick)
{
    unsigned bits = 0;
    while (tick >> bits >= TREND_WINDOWS)
        bits++;
    return bits;
}

static void note_time(__typeof__(windows) *known, uint64_t tick, uint64_t time_ms)
{
    for (unsigned bits = width_at(tick); known->width_bits < bits; known->width_bits++) {
        known->count = (known->count + 1) / 2;
        for (size_t i = 0; i < known->count; i++)
            known->times_ms[i] = known->times_ms[2 * i];
    }
    while (known->count <= tick >> known->width_bits)
        known->times_ms[known->count++] = time_ms;
}

static float least(float one, float other)
{
    return one < other ? one : other;
}

static void move_to(struct trend *trend, uint64_t tick)
{
    unsigned bits = width_at(tick);
    float live = (float)trend->live.bytes;
    trend->floors[trend->window] = (float)trend->floor;
    for (; trend->width_bits < bits; trend->width_bits++) {
        for (unsigned i = 0; i <= trend->window; i += 2)
            trend->floors[i / 2] =
                least(trend->floors[i], i < trend->window ? trend->floors[i + 1] : live);
        trend->window /= 2;
    }
    trend->floor = (uint64_t)trend->floors[trend->window];
    while (trend->window < tick >> trend->width_bits) {
        trend->floors[++trend->window] = live;
        trend->floor = trend->live.bytes;
    }
    trend->next_tick = (trend->window + 1ULL) << trend->width_bits;
}

__attribute__((noinline)) void trend_advance(struct trend *trend, uint64_t time_ms)
{
    uint64_t tick = tick_now();
    note_time(&windows, tick, time_ms);
    move_to(trend, tick);
}

void trend_rise(struct trend *trend, const void *thread, uint64_t time_ms)
{
    uint64_t launches = atomic_load_explicit(&activity.launches, memory_order_relaxed);
    struct rise now = {trend->live, activity_progress(), launches, time_ms, thread};
    bool follows_step = now.progress.steps != trend->last.progress.steps;
    bool follows_work = follows_step || now.progress.work != trend->last.progress.work;
    if (!trend->rises) {
        trend->rounds = trend->steps = 0;
        trend->first_work = now.progress.work;
        trend->first_ms = time_ms;
    } else if (trend->rounds < UINT32_MAX / 2 && follows_work) {
        trend->rounds += thread == trend->last.thread ? OWN_ROUND : OTHER_THREADS_ROUND;
        trend->steps += follows_step;
    }
    trend->rises += trend->rises < UINT32_MAX;
    trend->last = now;
}

unsigned trend_floors(const struct trend *trend, float floors[TREND_WINDOWS])
{
    struct trend now = *trend;
    move_to(&now, tick_now());
    for (unsigned i = 0; i <= now.window; i++)
        floors[i] = now.floors[i];
    return now.window + 1;
}

unsigned trend_window_times(uint64_t times_ms[TREND_WINDOWS])
{
    __typeof__(windows) now = windows;
    note_time(&now, tick_now(), now.count ? now.times_ms[now.count - 1] : 0);
    for (unsigned i = 0; i < now.count; i++)
        times_ms[i] = now.times_ms[i];
    return now.count;
}

struct repetition trend_repetition(const struct trend *trend, struct amount held)
{
    struct repetition made = {.held = held, .end_work = activity_work(), .start = trend->start};
    made.first_work = made.last_work = trend->start.work;
    if (trend->rises) {
        made.rises = trend->rises;
        made.rounds = trend->rounds / OWN_ROUND;
        made.steps = trend->steps;
        made.first_work = trend->first_work;
        made.last_work = trend->last.progress.work;
    }
    return made;
}

void repetition_join(struct repetition *sum, const struct repetition *copy)
{
    bool follows_step = copy->start.steps != sum->start.steps;
    sum->held.bytes += copy->held.bytes;
    sum->held.blocks += copy->held.blocks;
    sum->rises += copy->rises + 1;
    sum->rounds += copy->rounds + (follows_step || copy->start.work != sum->start.work);
    sum->steps += copy->steps + follows_step;
    sum->first_work = copy->first_work < sum->first_work ? copy->first_work : sum->first_work;
    sum->last_work = copy->last_work > sum->last_work ? copy->last_work : sum->last_work;
    sum->start = copy->start;
}

bool repetition_is_endless(const struct repetition *made, enum kind kind)
{
    struct amount held = made->held;
    if (!made->rises || held.blocks < HEAVY_ROUNDS + 2)
        return false;
    uint64_t rounds = made->rounds, during = made->last_work - made->first_work;
    uint64_t after = made->end_work - made->last_work;
    /* A library may copy or fill memory while it sets a handle up. */
    if (!kind_is_object(kind) && made->steps < rounds)
        rounds = made->steps;
    rounds = rounds < held.blocks ? rounds : held.blocks;
    bool is_heavy = held.bytes / held.blocks >= HEAVY_BYTES ||
                    (held.blocks >= 16 && held.bytes / held.blocks >= HEAVY_BYTES / 4);
    if (rounds >= ENDLESS_ROUNDS)
        return true;
    if (rounds >= (is_heavy ? HEAVY_ROUNDS : LIGHT_ROUNDS))
        return 2 * after <= during;
    /* Made in one go, and too many for the work that followed to have used. */
    uint64_t count = made->rises < held.blocks ? made->rises : held.blocks;
    return count >= ENDLESS_ROUNDS ? after < count / 64 : is_heavy && count >= 16 && !after;
}

/* A load or a batch also climbs, but in one go, and its work comes afterwards. */
static bool climbs_while_working(const struct trend *trend)
{
    if (trend->rises < GROWTH_STEPS)
        return false;
    if (trend->steps >= GROWTH_STEPS && trend->rounds / OWN_ROUND >= GROWTH_STEPS)
        return true;
    uint64_t work = trend->last.progress.work;
    return trend->last.launches == activity.launches && work == trend->first_work &&
           work == activity_work() && trend->last.time_ms - trend->first_ms >= GROWTH_MS;
}

struct growth trend_growth(const struct trend *trend)
{
    const struct growth none = {0};
    float floors[TREND_WINDOWS];
    /* The last window is left out, since it has the frees at exit. */
    unsigned count = climbs_while_working(trend) ? trend_floors(trend, floors) - 1 : 0;
    if (count < 8)
        return none;
    unsigned top = count - 1, start = 0, high_before = 0;
    while (top && floors[top] <= floors[top - 1])
        top--;
    for (unsigned i = 0; i < top; i++)
        start = floors[i] <= floors[start] ? i : start;
    /* What came all at once at the start is a set-up. */
    if (start < top && 2 * (floors[start + 1] - floors[start]) > floors[top] - floors[start])
        start++;
    for (unsigned i = 0; i < start; i++)
        high_before += 2 * floors[i] > floors[top];
    unsigned span = top - start;
    if (count - 1 - top > count / 8 || span < 4 || span < count / 4 || high_before >= 3)
        return none;
    float rise = floors[top] - floors[start];
    for (unsigned quarter = 0; quarter < 4; quarter++)
        if (8 * (floors[start + span * (quarter + 1) / 4] - floors[start + span * quarter / 4]) <
            rise / (quarter < 3 ? 4.0F : 1.0F))
            return none;
    struct amount last = trend->last.live;
    if ((float)last.bytes <= floors[start])
        return none;
    uint64_t bytes = last.bytes - (uint64_t)floors[start];
    uint64_t blocks = (uint64_t)((double)last.blocks * (double)bytes / (double)last.bytes + 0.5);
    if (bytes < LEAST_GROWTH_BYTES && blocks < LEAST_GROWTH_BLOCKS)
        return none;
    return (struct growth){
        {bytes, blocks}, trend->last.time_ms - trend->first_ms, trend->rises > 4 * last.blocks};
}
