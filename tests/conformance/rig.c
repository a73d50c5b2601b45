#include "rig.h"

#include <pthread.h>
#include <stdatomic.h>

#define HELD_NS 3000000000

enum { THREADS_PER_BLOCK = 128, MOST_BLOCKS = 64, MOST_PENDING = 8 };

struct signals {
    _Atomic uint32_t gate, done;
};

CUcontext primary;
struct kernels kernels;
static struct signals *signals; /* pinned up front, because freeing pinned memory waits */

__asm__(".pushsection .rodata\n"
        "kernels_ptx: .incbin \"tests/conformance/kernels.ptx\"\n"
        ".byte 0\n"
        ".popsection");
extern const char kernels_ptx[] __attribute__((visibility("hidden")));

struct kernels load_kernels(void)
{
    CUmodule module;
    struct kernels loaded;
    MUST(cuModuleLoadData(&module, kernels_ptx));
    MUST(cuModuleGetFunction(&loaded.slow_fill, module, "slow_fill"));
    MUST(cuModuleGetFunction(&loaded.count_wrong, module, "count_wrong"));
    MUST(cuModuleGetFunction(&loaded.large_stack, module, "large_stack"));
    MUST(cuModuleGetFunction(&loaded.fault, module, "fault"));
    return loaded;
}

void rig_start(void)
{
    MUST(cuDevicePrimaryCtxRetain(&primary, 0));
    MUST(cuCtxSetCurrent(primary));
    kernels = load_kernels();
    signals = allocate_pinned(MOST_PENDING * sizeof *signals,
                              CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

CUdeviceptr allocate(size_t size)
{
    CUdeviceptr block;
    MUST(cuMemAlloc(&block, size));
    return block;
}

void *allocate_pinned(size_t size, unsigned flags)
{
    void *block;
    MUST(cuMemHostAlloc(&block, size, flags));
    return block;
}

CUstream new_stream(void)
{
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

bool create_green(CUgreenCtx *green)
{
    int version;
    CUdevResource resource;
    CUdevResourceDesc description;
    MUST(cuDriverGetVersion(&version));
    if (version >= 12050 && !cuDeviceGetDevResource(0, &resource, CU_DEV_RESOURCE_TYPE_SM) &&
        !cuDevResourceGenerateDesc(&description, &resource, 1) &&
        !cuGreenCtxCreate(green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM))
        return true;
    skip("the driver made no green context");
    return false;
}

CUcontext enter_green(CUgreenCtx green)
{
    CUcontext context;
    MUST(cuCtxFromGreenCtx(&context, green));
    MUST(cuCtxSetCurrent(context));
    return context;
}

bool is_live(CUdeviceptr address)
{
    CUdeviceptr base;
    size_t size;
    return cuMemGetAddressRange(&base, &size, address) == CUDA_SUCCESS;
}

int device_attribute(CUdevice_attribute attribute)
{
    int value;
    MUST(cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

unsigned long long pointer_attribute(CUpointer_attribute attribute, CUdeviceptr address)
{
    unsigned long long value = 0;
    MUST(cuPointerGetAttribute(&value, attribute, address));
    return value;
}

struct row row_allocate(size_t size)
{
    MUST(cuMemFree(allocate(3 * (size + 2 * MIB))));
    struct row row = {.size = size};
    row.before = allocate(size);
    row.block = allocate(size);
    row.after = allocate(size);
    return row;
}

void row_free_neighbours(struct row row)
{
    MUST(cuMemFree(row.before));
    MUST(cuMemFree(row.after));
}

void row_free(struct row row)
{
    MUST(cuMemFree(row.block));
    row_free_neighbours(row);
}

static void launch(CUfunction kernel, uint64_t words, CUstream stream, void **parameters)
{
    uint64_t blocks = words / ((uint64_t)THREADS_PER_BLOCK * 16) + 1;
    MUST(cuLaunchKernel(kernel, blocks < MOST_BLOCKS ? (unsigned)blocks : MOST_BLOCKS, 1, 1,
                        THREADS_PER_BLOCK, 1, 1, 0, stream, parameters, NULL));
}

void launch_fill(CUdeviceptr block, size_t size, uint32_t value, uint64_t delay_ns, CUstream stream)
{
    uint64_t words = size / sizeof value;
    CUdeviceptr gate = 0;
    launch(kernels.slow_fill, words, stream, (void *[]){&block, &words, &value, &delay_ns, &gate});
}

void launch_count_wrong(CUdeviceptr block, size_t size, uint32_t value, CUdeviceptr total,
                        CUstream stream)
{
    uint64_t words = size / sizeof value;
    launch(kernels.count_wrong, words, stream, (void *[]){&block, &words, &value, &total});
}

bool holds_only(CUdeviceptr block, size_t size, uint32_t value)
{
    uint32_t *words = malloc(size);
    MUST(cuCtxSynchronize());
    MUST(cuMemcpyDtoH(words, block, size));
    bool uniform = true;
    for (size_t i = 0; i < size / sizeof value; i++)
        uniform &= words[i] == value;
    free(words);
    return uniform;
}

struct pending pending_start_on(CUstream stream, CUfunction slow_fill, enum duration duration)
{
    static unsigned started;
    struct pending pending = {stream, &signals[started++ % MOST_PENDING]};
    pending.signals->gate = 0;
    pending.signals->done = 0;
    CUdeviceptr done = (uintptr_t)&pending.signals->done, gate = (uintptr_t)&pending.signals->gate;
    uint64_t words = 1, delay_ns = duration == BRIEF ? BRIEFLY_NS : HELD_NS;
    uint32_t value = 1;
    launch(slow_fill, words, stream, (void *[]){&done, &words, &value, &delay_ns, &gate});
    return pending;
}

struct pending pending_start(enum duration duration)
{
    return pending_start_on(new_stream(), kernels.slow_fill, duration);
}

bool pending_is_done(struct pending pending)
{
    return pending.signals->done;
}

void pending_end(struct pending pending)
{
    pending.signals->gate = 1;
    MUST(cuStreamSynchronize(pending.stream));
    MUST(cuStreamDestroy(pending.stream));
}

struct errand {
    void (*function)(void *);
    void *argument;
};

static void *run_errand(void *errand)
{
    ((struct errand *)errand)->function(((struct errand *)errand)->argument);
    return NULL;
}

void on_new_thread(void (*function)(void *), void *argument)
{
    pthread_t thread;
    struct errand errand = {function, argument};
    if (pthread_create(&thread, NULL, run_errand, &errand) != 0)
        abort();
    pthread_join(thread, NULL);
}

/* A linear congruential generator, whose low bits are too regular to use. */
uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 24;
}

size_t random_below(uint64_t *state, size_t limit)
{
    return random_next(state) % limit;
}

size_t random_size(uint64_t *state, int low, int high)
{
    size_t floor = (size_t)1 << (low + (int)random_below(state, (size_t)(high - low)));
    return floor + random_below(state, floor);
}
