/* cudapool_malloc_async and cudapool_free_async. */
#include "stream_blocks.h"

/* The tests that need a block to change streams set the limit to this. */
#define WHOLE_LIMIT (64 * MIB)
#define WORDS 256

static CUfunction slow_fill, count_wrong;
static CUdeviceptr gate, wrong_words;

static void start(void)
{
    CUmodule module;
    use_gpu(0);
    MUST(cuModuleLoadData(&module, "any text"));
    MUST(cuModuleGetFunction(&slow_fill, module, "slow_fill"));
    MUST(cuModuleGetFunction(&count_wrong, module, "count_wrong"));
    /* Managed, and so outside the limit. */
    MUST(cuMemAllocManaged(&gate, 8, CU_MEM_ATTACH_GLOBAL));
    MUST(cuMemsetD32(gate, 0, 2));
    MUST(cuCtxSynchronize());
    wrong_words = gate + 4;
}

static void fill(CUdeviceptr block, uint32_t value, bool at_gate, CUstream stream)
{
    uint64_t count = WORDS, most_ns = at_gate ? 60000000000 : 0;
    void *parameters[] = {&block, &count, &value, &most_ns, &gate};
    MUST(cuLaunchKernel(slow_fill, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

static void verify(CUdeviceptr block, uint32_t value, CUstream stream)
{
    uint64_t count = WORDS;
    void *parameters[] = {&block, &count, &value, &wrong_words};
    MUST(cuLaunchKernel(count_wrong, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

static void open_gate(void)
{
    __atomic_store_n((uint32_t *)gate, 1, __ATOMIC_RELEASE);
    MUST(cuCtxSynchronize());
}

static void finish(void)
{
    MUST(cuCtxSynchronize());
    EQUAL(*(uint32_t *)wrong_words, 0);
    MUST(cuMemFree(gate));
}

SCENARIO(same_stream)
{
    start();
    CUstream stream = new_stream();
    CUdeviceptr first = take(4 * MIB, 0, stream);
    fill(first, 1, true, stream);
    uint64_t calls = cudasim_calls(NULL);
    for (int i = 0; i < 100; i++) {
        give(first, stream);
        EQUAL(take(4 * MIB, 0, stream), first);
    }
    give(first, stream);
    EQUAL(cudasim_calls(NULL), calls);
    open_gate();
    finish();
}

static CUdeviceptr in_use;

static void *free_while_in_use(void *stream)
{
    use_gpu(0);
    in_use = take(WHOLE_LIMIT, 0, stream);
    fill(in_use, 1, true, stream);
    give(in_use, stream);
    return NULL;
}

/* The argument says what becomes of the first stream. */
SCENARIO(other_stream)
{
    start();
    CUstream first = new_stream(), second = new_stream();
    if (argument_is(0, "thread_ended"))
        MUST(pthread_join(start_thread(free_while_in_use, CU_STREAM_PER_THREAD), NULL));
    else if (argument_is(0, "per_thread"))
        free_while_in_use(CU_STREAM_PER_THREAD);
    else
        free_while_in_use(argument_is(0, "legacy") ? NULL : first);
    if (argument_is(0, "destroyed")) {
        MUST(cuStreamDestroy(first));
        second = new_stream();
    }
    EQUAL(take(WHOLE_LIMIT, 0, second), in_use);
    /* The host did not wait, and the second stream does. */
    fill(in_use, 2, false, second);
    EQUAL(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
    CHECK(cudasim_calls("cuStreamWaitEvent") > 0);
    open_gate();
    verify(in_use, 2, second);
    give(in_use, second);
    finish();
}

/* cuMemAlloc promises memory that any stream may use at once. */
SCENARIO(plain_allocation_avoids_pending_block)
{
    start();
    CUstream stream = new_stream();
    free_while_in_use(stream);
    CUdeviceptr plain = allocate(WHOLE_LIMIT);
    CHECK(plain + WHOLE_LIMIT <= in_use || in_use + WHOLE_LIMIT <= plain);
    open_gate();
    MUST(cuMemFree(plain));
    finish();
}

SCENARIO(short_lived_streams)
{
    use_gpu(0);
    for (int i = 0; i < 200; i++) {
        CUstream stream = new_stream();
        give(take(8 * MIB, 0, stream), stream);
        MUST(cuStreamDestroy(stream));
        MUST(cuCtxSynchronize());
    }
    CHECK(cudasim_calls("cuMemAlloc") < 5 && cudasim_calls("cuEventCreate") < 5);
}

SCENARIO(streams_with_one_block_each)
{
    cudapool_stats stats;
    use_gpu(0);
    for (int i = 0; i < 16; i++)
        take(4 * MIB, 0, new_stream());
    CHECK(cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats) == CUDAPOOL_SUCCESS);
    EQUAL(stats.peak_reserved_bytes, 64 * MIB);
}

SCENARIO(stream_mistakes)
{
    void *block = &block;
    use_gpu(0);
    CUstream stream = new_stream();
    EQUAL(cudapool_malloc_async(&block, 2 * WHOLE_LIMIT, 0, stream), CUDAPOOL_ERROR_OUT_OF_MEMORY);
    CHECK(!block);
    EQUAL(cudapool_malloc_async(&block, SIZE_MAX, 0, stream), CUDAPOOL_ERROR_OUT_OF_MEMORY);
    CUdeviceptr freed = take(KIB, 0, stream);
    give(freed, stream);
    EQUAL(cudapool_free_async((void *)freed, stream), CUDAPOOL_ERROR_INVALID_VALUE);
    /* Either family may free the other's blocks. */
    MUST(cuMemFree(take(KIB, 0, stream)));
    give(allocate(KIB), stream);
}

/* Argument: the library's mode. */
SCENARIO(capture)
{
    CUgraph graph;
    CUgraphExec runnable;
    start();
    CUstream stream = new_stream(), bystander = new_stream();
    CUdeviceptr outside = take(KIB, 0, stream);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr inside = take(KIB, 0, stream);
    fill(inside, 5, false, stream);
    verify(inside, 5, stream);
    give(inside, stream);
    EQUAL(cudapool_free_async((void *)outside, stream), CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED);
    /* The driver's own allocator refuses this in global mode. */
    if (argument_is(0, "pool"))
        give(take(8 * MIB, 0, bystander), bystander);
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    MUST(cuGraphLaunch(runnable, stream));
    give(outside, stream);
    finish();
}

SCENARIO(streams_after_reset)
{
    for (int i = 0; i < 3; i++) {
        start();
        CUdeviceptr block = take(4 * MIB, 0, NULL);
        fill(block, 3, false, NULL);
        verify(block, 3, NULL);
        give(block, NULL);
        finish();
        MUST(cuDevicePrimaryCtxReset(0));
    }
}

static void *fill_and_verify(void *number)
{
    uint64_t random = (uintptr_t)number;
    use_gpu(0);
    bool own_stream = random % 2;
    CUstream stream = own_stream ? new_stream() : CU_STREAM_PER_THREAD;
    for (int round = 1; round <= 400; round++) {
        uint32_t value = next_random(&random);
        CUdeviceptr block = take(KIB << value % 14, 0, stream);
        fill(block, value, false, stream);
        verify(block, value, stream);
        give(block, stream);
        if (own_stream && round % 50 == 0) {
            MUST(cuStreamDestroy(stream));
            stream = new_stream();
        }
    }
    return NULL;
}

SCENARIO(many_streams)
{
    start();
    run_threads(8, fill_and_verify);
    finish();
}
