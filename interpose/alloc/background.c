#include "interpose/alloc/background.h"

#include "interpose/alloc/idle.h"
#include "interpose/alloc/job.h"
#include "interpose/alloc/quiet.h"
#include "interpose/alloc/requests.h"
#include "interpose/alloc/sampling.h"
#include "interpose/session/reporting.h"
#include "interpose/session/saving.h"
#include "interpose/state/entry_guard.h"
#include "report/io/log.h"

#include <pthread.h>
#include <stdlib.h>

enum { TICK_MS = 100, END_PATIENCE_MS = 200 };

static atomic_bool is_working, has_ended;

static uint64_t report_at_intervals(uint64_t now_ms)
{
    static uint64_t due_ms;
    if (options.interval_ms == NEVER)
        return NEVER;
    if (due_ms && now_ms >= due_ms)
        reporting_write_all(ENDED_BY_REQUEST, 0);
    /* Those that were missed are not made up for. */
    if (now_ms >= due_ms)
        due_ms = options.interval_ms + (now_ms - due_ms < options.interval_ms ? due_ms : now_ms);
    return due_ms;
}

static uint64_t released_slabs(void)
{
    state_lock();
    uint64_t count = state.slabs_released;
    state_unlock();
    return count;
}

/* Returns when the next is due, if the program makes no call until then. */
static uint64_t tick(uint64_t now_ms)
{
    static bool was_active;
    bool is_active = !(atomic_fetch_or(&watches, WATCH_ACTIVITY) & WATCH_ACTIVITY);
    uint64_t released = released_slabs(), due_ms = idle_expire(now_ms);
    /* Once more after the last call, for memory that its work took or gave back. */
    if (is_active || was_active || released != released_slabs())
        sample_all_devices();
    job_settle(true);
    was_active = is_active;
    due_ms = lesser(due_ms, lesser(saving_tend(now_ms), report_at_intervals(now_ms)));
    return is_active ? now_ms : due_ms;
}

/* True if the next call will wake this thread. False if one has come since the last tick. */
static bool arm_wake_up(void)
{
    unsigned seen = watches;
    while (seen & WATCH_ACTIVITY)
        if (atomic_compare_exchange_weak(&watches, &seen, seen | WATCH_SLEEP))
            return true;
    return false;
}

static void *run(void *unused)
{
    this_thread.is_background = true;
    pthread_setname_np(pthread_self(), "cudapool");
    for (uint64_t soonest_ms = TICK_MS, due_ms = 0;;) {
        uint64_t now_ms = process_time_ms();
        uint64_t until_ms = due_ms > soonest_ms && arm_wake_up() ? due_ms : soonest_ms;
        struct letter letter;
        bool has_letter = mailbox_wait(until_ms == NEVER   ? NEVER
                                       : until_ms > now_ms ? until_ms - now_ms
                                                           : 0,
                                       &letter);
        is_working = true;
        if (has_ended || process_is_exiting)
            break;
        if (has_letter)
            request_answer(&letter);
        now_ms = process_time_ms();
        if (now_ms >= soonest_ms && (now_ms >= due_ms || !(watches & WATCH_ACTIVITY))) {
            due_ms = tick(now_ms);
            soonest_ms = now_ms + TICK_MS;
        }
        is_working = false;
    }
    is_working = false;
    return unused;
}

static void on_call(unsigned met)
{
    const unsigned both = WATCH_ACTIVITY | WATCH_SLEEP;
    if (met & WATCH_JOB)
        job_settle(false);
    if (met & WATCH_RECORD)
        saving_note_call();
    if (met & WATCH_ACTIVITY && atomic_fetch_and(&watches, ~both) & WATCH_SLEEP && !mailbox_wake())
        watches |= both;
    if (met & WATCH_GATE)
        quiet_wait_at_gate();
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
    has_ended = true;
    sampling_end();
    for (int waited = 0; is_working && waited < END_PATIENCE_MS; waited++)
        thread_nap(1000);
}

static void start(void)
{
    reporting_refresh = refresh;
    watch_handler = on_call;
    (void)atexit(at_exit);
    saving_note_call();
    /* Not on the thread, where it could take a number that the program has just freed for itself.
     */
    if (options.background)
        mailbox_open();
    if (options.background && !thread_start(run))
        log_remember("the background thread could not be started, so the footprint may miss a peak "
                     "and idle memory stays");
    if (!options.background && options.interval_ms != NEVER)
        log_warning("CUDAPOOL_INTERVAL needs the thread that CUDAPOOL_BACKGROUND=0 forbids");
}

void background_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}
