/* What a free waits for in each mode, and that no block is reused while work can still touch it. */
#include "cudapool.h"
#include "tests/preload/programs/device.h"

#include <stdlib.h>
#include <unistd.h>

enum { WORDS = 1024 };
static const uint64_t SECOND_NS = 1000000000;

static CUfunction slow_fill;
static volatile uint32_t *gate;

static void start(void)
{
    CUmodule module;
    use_gpu(0);
    MUST(cuModuleLoadData(&module, "code"));
    MUST(cuModuleGetFunction(&slow_fill, module, "slow_fill"));
    MUST(cuMemAllocHost((void **)&gate, sizeof *gate));
    *gate = 0;
}

/* Fills the block after that long, or once the gate opens. */
static void fill_late(CUstream stream, CUdeviceptr block, uint64_t ns)
{
    void *parameters[] = {&block, &(uint64_t){WORDS}, &(uint32_t){7}, &ns, (void *)&gate};
    MUST(cuLaunchKernel(slow_fill, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
}

static void open_gate(void)
{
    MUST(cuMemsetD32Async((CUdeviceptr)gate, 1, 1, new_stream()));
    MUST(cuCtxSynchronize());
}

static CUstream busy;
static CUdeviceptr in_use;
static uint64_t busy_ns;

static void *keep_busy(void *unused)
{
    use_gpu(0);
    fill_late(busy, in_use, busy_ns);
    return unused;
}

static void occupy(bool by_other_thread, uint64_t ns)
{
    busy = busy ? busy : new_stream();
    busy_ns = ns;
    if (by_other_thread)
        run_threads(1, keep_busy);
    else
        keep_busy(NULL);
}

static CUresult allocate_as(bool is_pinned, CUdeviceptr *block)
{
    return is_pinned ? cuMemAllocHost((void **)block, 4 * MIB) : cuMemAlloc(block, 4 * MIB);
}

/* WHOSE (own or other), MILLISECONDS, and then pinned, exported, captured, green or destroyed. */
SCENARIO(free_in_use)
{
    bool is_pinned = argument_is(2, "pinned");
    CUstream capturing = NULL;
    CUgreenCtx green;
    CUgraph graph;
    start();
    MUST(allocate_as(is_pinned, &in_use));
    if (argument_is(2, "exported"))
        MUST(cuIpcGetMemHandle(&(CUipcMemHandle){0}, in_use));
    if (argument_is(2, "green"))
        new_green_stream(&green);
    occupy(argument_is(0, "other"), number_in(arguments[1]) * 1000000);
    CUevent done;
    MUST(cuEventCreate(&done, 0));
    MUST(cuEventRecord(done, busy));
    if (argument_is(2, "destroyed"))
        MUST(cuStreamDestroy(busy));
    if (argument_is(2, "captured"))
        MUST(cuStreamBeginCapture(capturing = new_stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(is_pinned ? cuMemFreeHost((void *)in_use) : cuMemFree(in_use));
    if (capturing)
        MUST(cuStreamEndCapture(capturing, &graph));
    bool waited = cuEventQuery(done) == CUDA_SUCCESS;
    show("waited", waited);
    for (int i = 0; !waited && i < 20; i++) {
        CUdeviceptr block;
        MUST(allocate_as(is_pinned, &block));
        CHECK(block != in_use);
        MUST(is_pinned ? cuMemFreeHost((void *)block) : cuMemFree(block));
    }
    open_gate();
    MUST(cuMemFreeHost((void *)gate));
}

/* Frees 400 MiB while a kernel runs. */
SCENARIO(far_ahead)
{
    size_t before, after, total;
    start();
    in_use = allocate(4 * KIB);
    MUST(cuMemGetInfo(&before, &total));
    occupy(true, SECOND_NS / 4);
    for (int i = 0; i < 100; i++)
        MUST(cuMemFree(allocate(4 * MIB)));
    MUST(cuCtxSynchronize());
    MUST(cuMemGetInfo(&after, &total));
    EQUAL(after, before);
    MUST(cudapool_trim(0, NULL));
    cudapool_stats stats;
    MUST(cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats));
    show("reserved", (long long)stats.reserved_bytes);
    show("peak", (long long)stats.peak_reserved_bytes);
}

SCENARIO(after_fault)
{
    start();
    CUdeviceptr block = allocate(4 * MIB);
    fill_late(NULL, 8, 0);
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EQUAL(cuMemFree(block), CUDA_ERROR_ILLEGAL_ADDRESS);
}

SCENARIO(many_waits)
{
    start();
    in_use = allocate(4 * KIB);
    for (int i = 0; i < 25; i++) {
        occupy(argument_is(0, "other"), SECOND_NS / 100);
        CUdeviceptr block;
        MUST(cuMemAlloc(&block, 4 * MIB)); /* @waits */
        MUST(cuMemFree(block));
    }
}

/* ---- The driver's pool ---- */

static uint64_t attribute(CUmemoryPool pool, CUmemPool_attribute which)
{
    uint64_t value;
    MUST(cuMemPoolGetAttribute(pool, which, &value));
    return value;
}

/* The argument, if any, is a threshold of the program's own. */
SCENARIO(driver_pool)
{
    CUmemoryPool pool;
    CUdeviceptr block;
    use_gpu(0);
    size_t before = cudasim_process_bytes(0);
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    if (arguments[0])
        MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                   &(uint64_t){number_in(arguments[0])}));
    MUST(cuMemAllocAsync(&block, 64 * MIB, NULL));
    MUST(cuMemFreeAsync(block, NULL));
    MUST(cuCtxSynchronize());
    show("kept", (long long)(cudasim_process_bytes(0) - before));
    show("threshold", (long long)attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD));
    show("reserved", (long long)attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
    MUST(cuMemAllocAsync(&block, 64 * MIB, NULL));
    MUST(cuMemFreeAsync(block, NULL));
    MUST(cuCtxSynchronize());
    MUST(cudapool_trim(0, NULL));
    show("trimmed", (long long)(cudasim_process_bytes(0) - before));
}

SCENARIO(many_streams)
{
    enum { STREAMS = 1000 };
    static CUstream streams[STREAMS];
    static void *blocks[STREAMS];
    use_gpu(0);
    for (int i = 0; i < STREAMS; i++)
        MUST(cudapool_malloc_async(&blocks[i], 4 * KIB, 0, streams[i] = new_stream()));
    for (int i = 0; i < STREAMS; i++) {
        MUST(cudapool_free_async(blocks[i], streams[i]));
        MUST(cuStreamDestroy(streams[i]));
    }
}
