#include "call.h"

#include "../cudasim.h"
#include "capture.h"
#include "context.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Of every DELAY_ODDS chances, one is a sleep and one a yield. */
enum { DELAY_ODDS = 16, LONGEST_DELAY_NS = 200000 };

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;

static enum { NOT_STARTED, RUNNING, FORKED, TORN_DOWN } _Atomic phase;
static struct sim_settings settings;
static struct sim_counter *_Atomic counters;
static _Atomic uint64_t total_calls;
static char doomed_name[64];
static _Atomic int doomed_code;

static uint64_t read_number(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    static const char units[] = "KMG";
    char *end;
    uint64_t value = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    if (end == text || (*end && (!unit || end[1]))) {
        fprintf(stderr, "cudasim: %s=%s is not a number; using the default\n", name, text);
        return fallback;
    }
    return unit ? value << (10 * (unit - units + 1)) : value;
}

static void read_settings(void)
{
    uint64_t devices = read_number("CUDASIM_DEVICES", 1);
    settings.devices = devices < SIM_MAX_DEVICES ? (int)devices : SIM_MAX_DEVICES;
    settings.memory = read_number("CUDASIM_MEMORY", (uint64_t)16 << 30);
    settings.neighbour = read_number("CUDASIM_NEIGHBOUR", 0);
    settings.version = (int)read_number("CUDASIM_DRIVER_VERSION", 13000);
    settings.fail_call = read_number("CUDASIM_FAIL_CALL", 0);
    settings.fail_code = (CUresult)read_number("CUDASIM_FAIL_CODE", CUDA_ERROR_UNKNOWN);
    settings.delay_seed = read_number("CUDASIM_DELAY_SEED", 0);
}

const struct sim_settings *sim_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}

uint64_t sim_thread_id(void)
{
    static _Atomic uint64_t last;
    static _Thread_local uint64_t id;
    if (!id)
        id = ++last;
    return id;
}

static bool is_form_of(const char *symbol, const char *name)
{
    size_t length = strlen(name);
    return strncmp(symbol, name, length) == 0 && (!symbol[length] || symbol[length] == '_');
}

/* Relaxed, so that counting orders no threads and hides no race from a sanitizer. */
void sim_count(struct sim_counter *counter)
{
    if (atomic_fetch_add_explicit(&counter->calls, 1, memory_order_relaxed) != 0)
        return;
    counter->next = counters;
    while (!atomic_compare_exchange_weak(&counters, &counter->next, counter))
        continue;
}

uint64_t cudasim_calls(const char *name)
{
    if (!name)
        return total_calls;
    uint64_t calls = 0;
    for (struct sim_counter *counter = counters; counter; counter = counter->next)
        if (is_form_of(counter->name, name))
            calls += counter->calls;
    return calls;
}

void cudasim_fail_next(const char *name, int code)
{
    snprintf(doomed_name, sizeof doomed_name, "%s", name);
    doomed_code = code;
}

static CUresult injected_failure(const char *symbol)
{
    uint64_t number = atomic_fetch_add_explicit(&total_calls, 1, memory_order_relaxed) + 1;
    if (number == sim_settings()->fail_call)
        return settings.fail_code;
    if (doomed_code && is_form_of(symbol, doomed_name))
        return (CUresult)atomic_exchange(&doomed_code, 0);
    return CUDA_SUCCESS;
}

static CUresult check_phase(unsigned needs)
{
    switch (atomic_load(&phase)) {
    case RUNNING:
        return CUDA_SUCCESS;
    case TORN_DOWN:
        return CUDA_ERROR_DEINITIALIZED;
    case NOT_STARTED:
        return needs & SIM_UNINITIALIZED ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    default:
        return CUDA_ERROR_NOT_INITIALIZED;
    }
}

static CUresult check_context(unsigned needs)
{
    CUcontext context = sim_current();
    if (needs & SIM_CONTEXT)
        SIM_TRY(sim_context_check(context));
    if ((needs & SIM_NO_FAULT) && context && context->alive)
        SIM_TRY(context->root->fault);
    return needs & SIM_NO_CAPTURE ? sim_capture_check_unsafe_call() : CUDA_SUCCESS;
}

/* Each thread draws from a sequence of its own, so that a delay orders no threads. */
static void delay(void)
{
    static _Thread_local unsigned state;
    if (!sim_settings()->delay_seed)
        return;
    if (!state)
        state = (unsigned)(settings.delay_seed * 1000003 + sim_thread_id());
    int choice = rand_r(&state) % DELAY_ODDS;
    if (choice == 0)
        nanosleep(&(struct timespec){.tv_nsec = rand_r(&state) % LONGEST_DELAY_NS}, NULL);
    else if (choice == 1)
        sched_yield();
}

struct sim_call sim_enter(struct sim_counter *counter, unsigned needs)
{
    struct sim_call call = {.saved_errno = errno};
    delay();
    sim_count(counter);
    call.status = injected_failure(counter->name);
    if (call.status == CUDA_SUCCESS)
        call.status = check_phase(needs);
    if (call.status != CUDA_SUCCESS || (needs & SIM_UNLOCKED))
        return call;
    pthread_mutex_lock(&sim_lock);
    call.locked = true;
    call.status = check_context(needs);
    return call;
}

void sim_leave(const struct sim_call *call)
{
    if (call->locked)
        pthread_mutex_unlock(&sim_lock);
    delay();
    errno = call->saved_errno;
}

static void note_fork(void)
{
    phase = FORKED;
}

static void tear_down(void)
{
    phase = TORN_DOWN;
}

CUresult cuInit(unsigned flags)
{
    SIM_ENTER(SIM_UNINITIALIZED);
    SIM_REQUIRE(flags == 0);
    if (settings.devices == 0)
        return CUDA_ERROR_NO_DEVICE;
    if (phase == NOT_STARTED) {
        if (pthread_atfork(NULL, NULL, note_fork) != 0 || atexit(tear_down) != 0)
            return CUDA_ERROR_OUT_OF_MEMORY;
        phase = RUNNING;
    }
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    SIM_ENTER(SIM_UNINITIALIZED | SIM_UNLOCKED);
    SIM_REQUIRE(version);
    *version = settings.version;
    return CUDA_SUCCESS;
}
