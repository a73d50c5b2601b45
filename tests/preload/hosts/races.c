/* Legal programs whose threads or signals meet the library halfway through a call. */
#include "cudapool.h"
#include "tests/preload/programs/device.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static CUcontext context;
static atomic_bool has_ended;

static void *retain_use_release(void *unused)
{
    for (int round = 0; round < 150; round++) {
        use_gpu(0);
        CUdeviceptr block = allocate(4 * KIB);
        MUST(cuMemsetD8(block, 1, 4 * KIB));
        MUST(cuMemFree(block));
        MUST(cuCtxSetCurrent(NULL));
        MUST(cuDevicePrimaryCtxRelease(0));
    }
    return unused;
}

SCENARIO(primary_context)
{
    run_threads(2, retain_use_release);
}

/* Frees a block behind a kernel that runs until the word that this returns is set. */
static atomic_uint *free_behind_gate(CUdeviceptr block)
{
    void *gate;
    CUmodule module;
    CUfunction kernel;
    CUstream stream = new_stream();
    uint64_t count = 1, longest_ns = 60000000000;
    uint32_t value = 1;
    MUST(cuCtxGetCurrent(&context));
    MUST(cuMemAllocHost(&gate, sizeof value));
    *(atomic_uint *)gate = 0;
    MUST(cuModuleLoadData(&module, "any"));
    MUST(cuModuleGetFunction(&kernel, module, "slow_fill"));
    void *parameters[] = {&block, &count, &value, &longest_ns, &gate};
    MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL));
    MUST(cuMemFreeAsync(block, stream));
    return gate;
}

static void *ask_for_free_memory(void *unused)
{
    size_t free_bytes, total;
    MUST(cuCtxSetCurrent(context));
    while (!has_ended)
        MUST(cuMemGetInfo(&free_bytes, &total));
    return unused;
}

SCENARIO(pending_block_stays_known)
{
    use_gpu(0);
    CUdeviceptr block = allocate(4 * KIB), base;
    atomic_uint *gate = free_behind_gate(block);
    pthread_t thread = start_thread(ask_for_free_memory, NULL);
    for (int i = 0; i < 1000; i++)
        MUST(cuMemGetAddressRange(&base, NULL, block));
    has_ended = true;
    *gate = 1;
    MUST(pthread_join(thread, NULL));
}

static void *allocate_16m(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    allocate(16 * MIB);
    return unused;
}

/* Under a limit of 64M. */
SCENARIO(pending_block_serves_two)
{
    use_gpu(0);
    atomic_uint *gate = free_behind_gate(allocate(64 * MIB));
    pthread_t first = start_thread(allocate_16m, NULL);
    /* Time for each to start waiting. If they do not, the test proves less and still passes. */
    usleep(100000);
    pthread_t second = start_thread(allocate_16m, NULL);
    usleep(100000);
    *gate = 1;
    MUST(pthread_join(first, NULL));
    MUST(pthread_join(second, NULL));
}

static pthread_barrier_t barrier;

static void *allocate_together(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    pthread_barrier_wait(&barrier);
    allocate(4 * MIB);
    return unused;
}

/* Under a limit that the initial slab takes whole. */
SCENARIO(slab_on_its_way_serves_all)
{
    use_gpu(0);
    MUST(cuCtxGetCurrent(&context));
    MUST(pthread_barrier_init(&barrier, NULL, 8));
    run_threads(8, allocate_together);
}

static CUstream stream;
static void *kept;
static CUdeviceptr first_of_slab, neighbour;

static void tidy_up(void)
{
    cudapool_stats stats;
    (void)cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats);
    MUST(cudapool_free_async(kept, stream));
    MUST(cuMemFree(first_of_slab));
    MUST(cuMemsetD8(neighbour, 1, KIB));
    MUST(cuMemFree(neighbour));
}

static void exit_now(int number)
{
    (void)number;
    exit(0); // NOLINT(bugprone-signal-handler): programs do
}

SCENARIO(exit_from_handler)
{
    use_gpu(0);
    stream = new_stream();
    first_of_slab = allocate(KIB);
    neighbour = allocate(KIB);
    MUST(cudapool_malloc_async(&kept, 4 * KIB, 0, stream));
    MUST(atexit(tidy_up));
    (void)signal(SIGALRM, exit_now);
    for (int round = 0;; round++) {
        void *block;
        MUST(cudapool_malloc_async(&block, 4 * KIB, 0, stream));
        MUST(cudapool_free_async(block, stream));
        if (round == 1000)
            ualarm(2000, 0);
    }
}

SCENARIO(free_beside_driver_pool)
{
    use_gpu(0);
    CUmemoryPool pool;
    CUdeviceptr block;
    uint64_t reserved;
    stream = new_stream();
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    MUST(cuMemAllocAsync(&block, 64 * MIB, stream));
    MUST(cuMemFreeAsync(block, stream));
    MUST(cuMemFree(allocate(KIB)));
    MUST(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
    show("reserved", (long long)reserved);
}

SCENARIO(device_failure_trims_pinned)
{
    use_gpu(0);
    void *pinned;
    CUdeviceptr block;
    MUST(cuMemAllocHost(&pinned, MIB));
    MUST(cuMemFreeHost(pinned));
    cudasim_fail_next("cuMemAllocManaged", CUDA_ERROR_OUT_OF_MEMORY);
    MUST(cuMemAllocManaged(&block, MIB, CU_MEM_ATTACH_GLOBAL));
    EQUAL(cudasim_calls("cuMemFreeHost"), 1);
}
