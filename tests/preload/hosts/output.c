/* Programs that the library's output could harm: by a long report, or by where it is written. */
#include "cudapool.h"
#include "tests/distinct.h"
#include "tests/preload/programs/device.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEPTH = 16, BLOCK = 512 };

/* Each path has a stack of its own. */
static NOINLINE void leak_by_path(size_t path, int depth)
{
    if (!depth) {
        allocate(BLOCK);
    } else if (path & 1) {
        DISTINCT(leak_by_path(path >> 1, depth - 1));
    } else {
        DISTINCT(leak_by_path(path >> 1, depth - 1));
    }
}

static NOINLINE void accepted_leak(void)
{
    allocate(1);
}

SCENARIO(many_stacks)
{
    use_gpu(0);
    for (size_t path = 0; path < number_in(arguments[0]); path++)
        leak_by_path(path, DEPTH);
    accepted_leak();
}

SCENARIO(crash_with_many_stacks)
{
    many_stacks();
    abort();
}

SCENARIO(long_names)
{
    static char name[MIB];
    memset(name, '\1', sizeof name - 1);
    use_gpu(0);
    for (size_t i = 0; i < number_in(arguments[0]); i++) {
        name[8 * KIB] = i ? '\0' : '\1';
        MUST(cudapool_note_arena(name, 0, i, 0));
    }
}

static void *crash_now(void *unused)
{
    abort();
    return unused;
}

/* Argument: a pipe that the JSON report goes to. Its first byte shows that the report has begun. */
SCENARIO(outlive_a_crash)
{
    int report = open(arguments[0], O_RDWR);
    use_gpu(0);
    for (size_t path = 0; path < 100; path++)
        leak_by_path(path, DEPTH);
    start_thread(crash_now, NULL);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    EQUAL(read(report, &(char){0}, 1), 1);
    _exit(0);
}

SCENARIO(signal_in_sigsuspend)
{
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    use_gpu(0);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    raise(SIGTERM);
    sigsuspend(&none);
    _exit(0);
}

/* Arguments: what to do to stderr, and a file that gets five bytes. */
SCENARIO(replace_stderr)
{
    if (argument_is(0, "close_first"))
        close(STDERR_FILENO);
    use_gpu(0);
    allocate(BLOCK);
    if (argument_is(0, "close"))
        close(STDERR_FILENO);
    if (argument_is(0, "fclose"))
        fclose(stderr);
    int file = argument_is(0, "freopen") ? fileno(freopen(arguments[1], "w", stderr))
                                         : open(arguments[1], O_WRONLY | O_CREAT, 0600);
    if (argument_is(0, "dup2") || argument_is(0, "dup2_and_close"))
        dup2(file, STDERR_FILENO);
    else
        EQUAL(file, STDERR_FILENO);
    if (argument_is(0, "dup2_and_close"))
        close(file);
    EQUAL(write(STDERR_FILENO, "DATA\n", 5), 5);
    EQUAL(cuMemAlloc(&(CUdeviceptr){0}, (size_t)1 << 50), CUDA_ERROR_OUT_OF_MEMORY);
}

static void *allocate_in_order(void *number)
{
    use_gpu(0);
    for (size_t size = 1; size <= number_in(arguments[1]); size++)
        MUST(cuMemFree(allocate(size)));
    return number;
}

/* Arguments: the threads, and the blocks of each. */
SCENARIO(trace_rows)
{
    use_gpu(0);
    run_threads((int)number_in(arguments[0]), allocate_in_order);
    show("ready", 0);
}

/* One call ends every block. */
SCENARIO(trace_a_reset)
{
    use_gpu(0);
    for (size_t i = 0; i < number_in(arguments[0]); i++)
        allocate(1);
    MUST(cuDevicePrimaryCtxReset(0));
}

SCENARIO(trace_until_a_crash)
{
    use_gpu(0);
    start_load(3);
    for (int i = 0; i < 5000; i++)
        MUST(cuMemFree(allocate(1)));
    abort();
}
