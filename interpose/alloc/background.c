#include "interpose/alloc/background.h"

#include "interpose/alloc/sampling.h"
#include "interpose/base/options.h"
#include "interpose/session/reporting.h"
#include "interpose/state/entry_guard.h"
#include "report/io/log.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUSY_PERIOD_US = 100000, IDLE_PERIOD_US = 900000 };

static uint64_t ticks(void)
{
    state_lock();
    uint64_t count = activity_work() + activity.allocations + activity.frees;
    state_unlock();
    return count;
}

static void *run(void *unused)
{
    this_thread.is_background = true;
    pthread_setname_np(pthread_self(), "cudapool");
    for (uint64_t seen = 0, period = BUSY_PERIOD_US;
         usleep((useconds_t)period), !process_is_exiting;) {
        uint64_t now = ticks();
        /* Once more after the last call, for memory that its work took or gave back. */
        if (now != seen || period == BUSY_PERIOD_US)
            sample_all_devices();
        period = now != seen ? BUSY_PERIOD_US : IDLE_PERIOD_US;
        seen = now;
    }
    return unused;
}

static void refresh(void)
{
    ENTRY_GUARD();
    sample_all_devices();
}

/* The driver's own exit handler was registered earlier, and so runs later. */
static void at_exit(void)
{
    ENTRY_GUARD();
    sampling_end();
}

static void start(void)
{
    reporting_refresh = refresh;
    (void)atexit(at_exit);
    if (options.background && !thread_start(run))
        log_remember(
            "the background thread could not be started, so the footprint may miss a peak");
}

void background_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}
