/* Endings that come while a thread is writing the trace or a report, and never goes on. */
#include "../programs/device.h"
#include "cudapool.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static sem_t ready;
static __thread void (*after_next_write)(void);

/* The library's writes come here. What follows runs before it has counted the bytes. */
ssize_t write(int descriptor, const void *bytes, size_t count)
{
    ssize_t written = syscall(SYS_write, descriptor, bytes, count);
    void (*action)(void) = after_next_write;
    after_next_write = NULL;
    if (action)
        action();
    return written;
}

static void stay(void)
{
    sem_post(&ready);
    for (;;)
        pause();
}

/* Arguments: "_exit", "exit" or "abort". */
static void end(void)
{
    if (argument_is(0, "_exit"))
        _exit(0);
    if (argument_is(0, "exit"))
        exit(0);
    abort();
}

static void start_and_await(void *(*run)(void *))
{
    MUST(pthread_detach(start_thread(run, NULL)));
    MUST(sem_wait(&ready));
}

/* No signal stops it, as none stops io_uring's workers or an emulator's own threads. */
static void *ignore_every_signal(void *unused)
{
    uint64_t all = UINT64_MAX;
    MUST(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all));
    stay();
    return unused;
}

static void begin(void)
{
    MUST(sem_init(&ready, 0, 0));
    use_gpu(0);
    start_and_await(ignore_every_signal);
}

static void allocate_until_a_write(void (*action)(void))
{
    use_gpu(0);
    MUST(cuMemFree(allocate(1)));
    after_next_write = action;
    for (size_t size = 2;; size++)
        MUST(cuMemFree(allocate(size)));
}

static void *stay_in_the_trace(void *unused)
{
    allocate_until_a_write(stay);
    return unused;
}

static void *stay_in_a_report(void *unused)
{
    after_next_write = stay;
    cudapool_write_report("/dev/null", CUDAPOOL_FORMAT_JSON);
    return unused;
}

SCENARIO(beside_the_trace)
{
    begin();
    start_and_await(stay_in_the_trace);
    allocate(MIB);
    end();
}

/* As a signal handler does that has interrupted the write. */
SCENARIO(inside_the_trace)
{
    begin();
    allocate_until_a_write(end);
}

SCENARIO(beside_a_report)
{
    begin();
    allocate(MIB);
    start_and_await(stay_in_a_report);
    end();
}
