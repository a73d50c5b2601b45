/* Green contexts, which share their device's primary context and keep it alive. */
#include "stream_blocks.h"

static void enter(CUgreenCtx green)
{
    CUcontext context;
    MUST(cuCtxFromGreenCtx(&context, green));
    MUST(cuCtxSetCurrent(context));
}

/* The program uses the stream before it asks for the context's handle. */
SCENARIO(green_stream)
{
    CUgreenCtx green;
    cudapool_stats stats;
    use_gpu(0);
    CUstream stream = new_green_stream(&green);
    give(take(KIB, 0, stream), stream);
    enter(green);
    MUST(cuMemFree(allocate(KIB)));
    MUST(cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats));
    show("reserved", (long long)stats.peak_reserved_bytes);
}

/* The first argument may ask for a device reset to end it. */
SCENARIO(green_ends_with_a_free_pending)
{
    CUgreenCtx green;
    CUmodule module;
    CUfunction slow_fill;
    uint64_t count = 1, most_ns = 50000000;
    uint32_t value = 1;
    use_gpu(0);
    MUST(cuModuleLoadData(&module, "any text"));
    MUST(cuModuleGetFunction(&slow_fill, module, "slow_fill"));
    CUdeviceptr block = allocate(100 * MIB), no_gate = 0;
    CUstream stream = new_green_stream(&green);
    void *parameters[] = {&block, &count, &value, &most_ns, &no_gate};
    MUST(cuLaunchKernel(slow_fill, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
    MUST(cuMemFreeAsync(block, stream));
    MUST(cuStreamDestroy(stream));
    uint64_t polls = cudasim_calls("cuEventQuery");
    MUST(argument_is(0, "reset") ? cuDevicePrimaryCtxReset(0) : cuGreenCtxDestroy(green));
    show("waits", cudasim_calls("cuEventQuery") > polls);
    use_gpu(0);
    uint64_t queries = cudasim_calls("cuEventQuery"), allocations = cudasim_calls("cuMemAlloc");
    block = allocate(100 * MIB);
    show("queries", (long long)(cudasim_calls("cuEventQuery") - queries));
    show("slabs", (long long)(cudasim_calls("cuMemAlloc") - allocations));
    MUST(cuMemFree(block));
}

static void show_free(cudapool_event event, const cudapool_block *block, void *user)
{
    (void)user;
    if (event == CUDAPOOL_EVENT_FREE)
        show("freed", (long long)block->size);
}

/* The program's own reference to the primary context goes first. */
SCENARIO(green_outlasts_the_primary_reference)
{
    CUgreenCtx green;
    MUST(cudapool_add_observer(show_free, NULL));
    use_gpu(0);
    CUdeviceptr block = allocate(1000);
    allocate(2000);
    MUST(cuStreamDestroy(new_green_stream(&green)));
    MUST(cuDevicePrimaryCtxRelease(0));
    show("freed", 0);
    MUST(cuMemFree(block));
    MUST(cuGreenCtxDestroy(green));
}

/* The program never asks for the primary context. What one green context allocates lasts until the
 * last has gone. */
SCENARIO(green_alone)
{
    CUgreenCtx first, last;
    struct memory freed = {ARRAY, 4 * KIB, 0};
    MUST(cuInit(0));
    MUST(cuStreamDestroy(new_green_stream(&first)));
    MUST(cuStreamDestroy(new_green_stream(&last)));
    enter(first);
    allocate(1000);
    MUST(memory_allocate(&(struct memory){ARRAY, 2 * KIB, 0}));
    MUST(memory_allocate(&freed));
    enter(last);
    MUST(cuGreenCtxDestroy(first));
    MUST(memory_free(&freed));
    cudasim_fail_next("cuGreenCtxDestroy", CUDA_ERROR_UNKNOWN);
    EQUAL(cuGreenCtxDestroy(last), CUDA_ERROR_UNKNOWN);
    MUST(cuGreenCtxDestroy(last));
}
