#include "interpose/session/collect.h"

#include "interpose/session/reporting.h"
#include "interpose/state/scopes.h"
#include "tracker/stacks/guard.h"

enum { LEAST_INTERVAL = 1 << 15, SPARED_SITES = 4096 };

static atomic_size_t due_at = LEAST_INTERVAL;

static size_t record_count(void)
{
    return stack_count() + scopes_count();
}

LOCKED static void collect(void)
{
    struct tracker *const trackers[] = {&state.tracker, &state.objects, &state.tensors};
    enum { TRACKERS = sizeof trackers / sizeof *trackers };
    size_t sites = 0;
    for (int i = 0; i < TRACKERS; i++)
        tracker_drop_idle(trackers[i], trackers[i] == &state.tracker ? SPARED_SITES : 0);
    /* A report that begins after this test cannot reach what has been dropped. */
    if (reporting_is_busy())
        return;
    for (int i = 0; i < TRACKERS; i++) {
        tracker_free_dropped(trackers[i]);
        tracker_mark_stacks(trackers[i]);
        sites += tracker_site_count(trackers[i]);
    }
    for (unsigned i = 0; i < state.faults.count; i++) {
        stack_mark(state.faults.faults[i].stack);
        stack_mark(state.faults.faults[i].allocated_at);
        stack_mark(state.faults.faults[i].freed_at);
    }
    stack_mark(state.withheld.stack);
    stack_sweep();
    scopes_sweep();
    /* The more that is needed, the longer until the next time, so the mean cost is constant. */
    due_at = record_count() + (sites > LEAST_INTERVAL ? sites : LEAST_INTERVAL);
}

void collect_if_due(void)
{
    if (record_count() < due_at || reporting_is_busy())
        return;
    guard_enter();
    state_lock();
    if (record_count() >= due_at)
        collect();
    state_unlock();
    guard_leave();
}
