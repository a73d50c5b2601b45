/* Children, threads, other tools, and long runs. */
#include "device.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int status_of(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

SCENARIO(fork_under_load)
{
    use_gpu(0);
    CUdeviceptr block = allocate(1000);
    start_load(3);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (!child) {
            EQUAL(cuMemFree(block), CUDA_ERROR_NOT_INITIALIZED);
            EQUAL(cuMemAlloc(&block, 1000), CUDA_ERROR_NOT_INITIALIZED);
            _exit(0);
        }
        EQUAL(status_of(child), 0);
    }
    MUST(cuMemFree(block));
}

SCENARIO(forked_children_end)
{
    use_gpu(0);
    CUdeviceptr block = allocate(1000);
    pid_t child = fork();
    if (!child)
        exit(0);
    EQUAL(status_of(child), 0);
    if (!(child = fork()))
        _exit(raise(SIGTERM));
    EQUAL(status_of(child), SIGTERM);
    MUST(cuMemFree(block));
}

static void become(const char *scenario, const char *argument)
{
    execl(program_invocation_name, program_invocation_name, scenario, argument, NULL);
    CHECK(!"exec");
}

static void leak(size_t size)
{
    use_gpu(0);
    allocate(size);
}

/* The parent leaks 111 bytes, and a child 222 "before" or "during" the parent's use of CUDA. */
SCENARIO(parent_and_child)
{
    if (argument_is(0, "during"))
        leak(111);
    pid_t child = fork();
    if (!child)
        become("steps", "device=222");
    EQUAL(status_of(child), 0);
    if (argument_is(0, "before"))
        leak(111);
}

/* As above, but the child turns to CUDA only when its parent has ended. */
SCENARIO(parent_and_orphan)
{
    int line[2];
    char byte;
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line));
    leak(111);
    if (!fork()) {
        EQUAL(dup2(line[1], STDIN_FILENO), STDIN_FILENO);
        become("orphan", NULL);
    }
    close(line[1]);
    EQUAL(read(line[0], &byte, 1), 1);
}

SCENARIO(orphan)
{
    EQUAL(write(STDIN_FILENO, "", 1), 1);
    await_test();
    leak(222);
}

SCENARIO(replace_self)
{
    leak(111);
    become("steps", "device=222");
}

SCENARIO(exit_under_load)
{
    start_load(4);
}

SCENARIO(count_threads)
{
    int entries = 0;
    use_gpu(0);
    MUST(cuMemFree(allocate(4 * MIB)));
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *entry; (entry = readdir(tasks));)
        entries += entry->d_name[0] != '.';
    closedir(tasks);
    show("threads", entries);
}

SCENARIO(no_calls_of_its_own)
{
    EQUAL(cudasim_calls(NULL), 0);
}

static void inspect_freed_block(unsigned long long address, void *calls)
{
    CUdeviceptr base;
    size_t size, total;
    ++*(int *)calls;
    (void)cuMemGetAddressRange(&base, &size, address);
    MUST(cuMemGetInfo(&size, &total));
    MUST(cuMemFree(allocate(64)));
}

/* Run with no idle memory allowed, so that frees reach the driver. */
SCENARIO(tool_inside_free)
{
    int calls = 0;
    use_gpu(0);
    cudasim_set_free_callback(inspect_freed_block, &calls);
    for (size_t size = 1; size <= 256 * MIB; size *= 4)
        MUST(cuMemFree(allocate(size)));
    cudasim_set_free_callback(NULL, NULL);
    CHECK(calls > 0);
}

static long long resident_bytes(void)
{
    long long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*s %lld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

/* Argument: how many calls. The first tenth warms up. */
SCENARIO(soak)
{
    static CUdeviceptr blocks[1000];
    uint64_t random = 1;
    size_t rounds = number_in(arguments[0]) / 2;
    use_gpu(0);
    for (size_t round = 0; round < rounds; round++) {
        if (round == rounds / 10)
            show("warm", resident_bytes());
        CUdeviceptr *block = &blocks[next_random(&random) % COUNT(blocks)];
        size_t scale = (size_t)256 << next_random(&random) % 14;
        MUST(cuMemFree(*block));
        *block = allocate(scale + next_random(&random) % scale);
    }
    show("end", resident_bytes());
}
