#include "interpose/collect.h"

#include "interpose/books.h"
#include "interpose/reporting.h"
#include "interpose/scopes.h"
#include "tracker/guard.h"

enum { LEAST_INTERVAL = 1 << 15, SPARED_SITES = 4096 };

static atomic_size_t due_at = LEAST_INTERVAL;

static size_t record_count(void)
{
    return stack_count() + scopes_count();
}

/* Locked. */
static void collect(void)
{
    tracker_drop_idle(&books.tracker, SPARED_SITES);
    /* A report that begins after this test cannot reach what has been dropped. */
    if (reporting_is_busy())
        return;
    tracker_free_dropped(&books.tracker);
    tracker_mark_stacks(&books.tracker);
    for (unsigned i = 0; i < books.faults.count; i++) {
        stack_mark(books.faults.faults[i].stack);
        stack_mark(books.faults.faults[i].allocated_at);
        stack_mark(books.faults.faults[i].freed_at);
    }
    stack_sweep();
    scopes_sweep(&books.tracker);
    /* The more that is needed, the longer until the next time, so the mean cost is constant. */
    size_t sites = tracker_site_count(&books.tracker);
    due_at = record_count() + (sites > LEAST_INTERVAL ? sites : LEAST_INTERVAL);
}

void collect_if_due(void)
{
    if (record_count() < due_at || reporting_is_busy())
        return;
    guard_enter();
    books_lock();
    if (record_count() >= due_at)
        collect();
    books_unlock();
    guard_leave();
}
