/* Scenarios on the stand-in runtime, linked once statically and once as a shared library. */
#include "scenario.h"
#include "tests/sim/runtime/cudart.h"

#include <stdlib.h>

SCENARIO(runtime_calls)
{
    void *block;
    for (int i = 0; i < 10; i++) {
        MUST(cudaMalloc(&block, 4 * MIB));
        MUST(cudaFree(block));
    }
    MUST(cudaMalloc(&block, 0));
    EQUAL(cudaMalloc(&block, (size_t)1 << 50), cudaErrorMemoryAllocation);
    EQUAL(cudaGetLastError(), cudaErrorMemoryAllocation);
    MUST(cudaMalloc(&block, 1234)); /* runtime leak */
    MUST(cudaGetLastError());
}

static void *freed_early, *freed_late, *freed_by_destructor;

static void free_early(void)
{
    MUST(cudaFree(freed_early));
}

static void free_late(void)
{
    show("late", cudaFree(freed_late));
}

__attribute__((destructor)) static void free_in_destructor(void)
{
    if (freed_by_destructor)
        show("destructor", cudaFree(freed_by_destructor));
}

static void clear_late(void)
{
    show("late", cudaMemset(freed_late, 0, 1));
}

SCENARIO(late_use)
{
    MUST(atexit(clear_late));
    MUST(cudaMalloc(&freed_late, 2000));
}

/* Handlers run in reverse: free_early, the runtime's own shutdown, and then free_late. */
SCENARIO(exit_handlers)
{
    void *leaked;
    MUST(atexit(free_late));
    MUST(cudaMalloc(&freed_early, 1000));
    MUST(cudaMalloc(&freed_late, 2000));
    MUST(cudaMalloc(&freed_by_destructor, 4000));
    MUST(cudaMalloc(&leaked, 77));
    MUST(atexit(free_early));
}
