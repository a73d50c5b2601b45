/* Seeded sequences of valid calls on several threads at once. Each thread pays visits to the
 * primary context: it retains it, takes steps on blocks and a stream of its own, and releases it.
 * So every result is known, however the threads interleave.
 *
 * CONFORMANCE_FIRST_SEED and CONFORMANCE_SEEDS choose the sequences, CONFORMANCE_VISITS and
 * CONFORMANCE_STEPS their length. CUDASIM_DELAY_SEED varies the interleaving. */
#include "cudapool.h"
#include "rig.h"

#include <dlfcn.h>
#include <pthread.h>

/* What the threads' large blocks come to at most. A limit just above it exposes a false shortage.
 */
#define LARGE_BYTES (64 * MIB)
#define GRANULE (2 * MIB)

/* Prints only on failure, since the threads print in no fixed order. */
#define EXPECT(condition) must((condition) ? CUDA_SUCCESS : CUDA_ERROR_ASSERT, #condition)

enum { MOST_THREADS = 4, SLOTS = 5, MARK_BYTES = 16384, KERNEL_NS = 300000, MOST_QUERIES = 8 };
enum kind { DEVICE, STREAM_ORDERED, PINNED };

struct block {
    CUdeviceptr address; /* 0 in an empty slot */
    size_t size;
    enum kind kind;
    uint32_t value;
};

struct worker {
    pthread_t thread;
    uint64_t random, digest;
    size_t large_size;
    CUstream stream;
    CUfunction slow_fill;
    struct block blocks[SLOTS]; /* only the first is large */
};

/* Held for reading by a thread that has memory, and for writing by one that resets. */
static pthread_rwlock_t in_use = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* The library's stream API. Without the library, the driver's stands in. */
static __typeof__(cudapool_malloc_async) *malloc_async;
static __typeof__(cudapool_free_async) *free_async;

static size_t below(struct worker *worker, size_t limit)
{
    return random_below(&worker->random, limit);
}

/* ---- Contents: a block holds its value at the start of each granule ---- */

static size_t mark_words(const struct block *block)
{
    return (block->size < MARK_BYTES ? block->size : MARK_BYTES) / sizeof block->value;
}

static void step_write(struct worker *worker, struct block *block)
{
    block->value = (uint32_t)random_next(&worker->random);
    for (size_t at = 0; at < block->size; at += GRANULE)
        MUST(
            cuMemsetD32Async(block->address + at, block->value, mark_words(block), worker->stream));
}

static void step_read(struct worker *worker, struct block *block)
{
    uint32_t words[MARK_BYTES / sizeof block->value];
    size_t at = below(worker, (block->size - 1) / GRANULE + 1) * GRANULE, count = mark_words(block);
    /* A copy from host to host need not wait for the stream. */
    MUST(cuStreamSynchronize(worker->stream));
    MUST(cuMemcpyAsync((uintptr_t)words, block->address + at, count * sizeof *words,
                       worker->stream));
    MUST(cuStreamSynchronize(worker->stream));
    for (size_t i = 0; i < count; i++)
        EXPECT(words[i] == block->value);
    worker->digest = worker->digest * 31 + words[0];
}

/* If the block is reused before the kernel ends, this spoils its successor. */
static void spoil_later(struct worker *worker, struct block *block)
{
    uint64_t words = mark_words(block), delay_ns = KERNEL_NS;
    uint32_t value = ~block->value;
    CUdeviceptr gate = 0;
    MUST(cuLaunchKernel(worker->slow_fill, 1, 1, 1, 128, 1, 1, 0, worker->stream,
                        (void *[]){&block->address, &words, &value, &delay_ns, &gate}, NULL));
}

/* ---- Steps ---- */

static void step_allocate(struct worker *worker, struct block *block)
{
    static const enum kind mix[] = {DEVICE, DEVICE, DEVICE, DEVICE, STREAM_ORDERED, PINNED};
    bool is_large = block == worker->blocks;
    block->kind = mix[below(worker, COUNT(mix) - is_large)];
    block->size = is_large ? worker->large_size - below(worker, 2) * GRANULE
                           : sizeof block->value * random_size(&worker->random, 0, 12);
    void *pointer;
    if (block->kind == DEVICE) {
        block->address = allocate(block->size);
    } else if (block->kind == PINNED) {
        block->address = (uintptr_t)allocate_pinned(block->size, 0);
    } else if (malloc_async) {
        MUST((CUresult)malloc_async(&pointer, block->size, 0, worker->stream));
        block->address = (uintptr_t)pointer;
    } else {
        MUST(cuMemAllocAsync(&block->address, block->size, worker->stream));
    }
    step_write(worker, block);
}

static void step_free(struct worker *worker, struct block *block)
{
    if (block->kind == DEVICE)
        MUST(cuMemFree(block->address));
    else if (block->kind == PINNED)
        MUST(cuMemFreeHost((void *)block->address));
    else if (free_async)
        MUST((CUresult)free_async((void *)block->address, worker->stream));
    else
        MUST(cuMemFreeAsync(block->address, worker->stream));
    block->address = 0;
}

static void step_free_under_kernel(struct worker *worker, struct block *block)
{
    step_read(worker, block);
    spoil_later(worker, block);
    step_free(worker, block);
    step_allocate(worker, block);
}

/* The block stays valid until the stream gets to its free. */
static void step_free_in_stream(struct worker *worker, struct block *block)
{
    if (block->kind != DEVICE)
        return;
    CUevent before_free;
    MUST(cuEventCreate(&before_free, CU_EVENT_DISABLE_TIMING));
    spoil_later(worker, block);
    MUST(cuEventRecord(before_free, worker->stream));
    MUST(cuMemFreeAsync(block->address, worker->stream));
    for (size_t i = below(worker, 2) * MOST_QUERIES; i > 0; i--)
        EXPECT(is_live(block->address) || cuEventQuery(before_free) == CUDA_SUCCESS);
    MUST(cuEventDestroy(before_free));
    step_allocate(worker, block);
}

static void step_query(struct worker *worker, struct block *block)
{
    size_t size, free_bytes, total_bytes;
    CUdeviceptr base;
    MUST(cuMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(free_bytes <= total_bytes);
    if (block->kind == STREAM_ORDERED)
        return;
    MUST(cuMemGetAddressRange(&base, &size, block->address + below(worker, block->size)));
    EXPECT(base == block->address && size == block->size);
}

static void step_export(struct worker *worker, struct block *block)
{
    CUipcMemHandle handle;
    if (block->kind == DEVICE && below(worker, 2))
        MUST(cuIpcGetMemHandle(&handle, block->address));
}

/* Not in the global mode, which forbids the other threads' calls. */
static void step_capture(struct worker *worker, struct block *block)
{
    CUgraph graph;
    CUgraphExec executable;
    bool is_relaxed = below(worker, 2);
    if (block->kind != DEVICE)
        return;
    MUST(cuStreamBeginCapture(worker->stream, is_relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED
                                                         : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    step_write(worker, block);
    if (is_relaxed)
        MUST(cuMemFree(allocate(KIB)));
    MUST(cuStreamEndCapture(worker->stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, worker->stream));
    step_read(worker, block);
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));
}

static void (*const steps[])(struct worker *, struct block *) = {
    step_write,          step_read,  step_free,   step_free_under_kernel, step_free_in_stream,
    step_free_in_stream, step_query, step_export, step_capture,
};

/* ---- Visits ---- */

static void retain(void)
{
    CUcontext context;
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
}

static void release(void)
{
    MUST(cuCtxSetCurrent(NULL));
    MUST(cuDevicePrimaryCtxRelease(0));
}

/* Loaded once in each life of the context, and so before any thread begins a capture in it. */
static CUfunction current_slow_fill(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long long loaded_in;
    static CUfunction loaded;
    unsigned long long id;
    MUST(cuCtxGetId(NULL, &id));
    pthread_mutex_lock(&lock);
    if (!loaded || id != loaded_in)
        loaded = load_kernels().slow_fill;
    loaded_in = id;
    CUfunction function = loaded;
    pthread_mutex_unlock(&lock);
    return function;
}

static void take_steps(struct worker *worker, size_t count)
{
    worker->slow_fill = current_slow_fill();
    for (size_t i = 0; i < count; i++) {
        struct block *block = &worker->blocks[below(worker, 2) ? 0 : below(worker, SLOTS)];
        (block->address ? steps[below(worker, COUNT(steps))] : step_allocate)(worker, block);
    }
}

/* A visit of no steps has one block. Such visits often make the last release meet a retain. */
static void visit(struct worker *worker, size_t step_count)
{
    pthread_rwlock_rdlock(&in_use);
    retain();
    worker->stream = new_stream();
    step_allocate(worker, &worker->blocks[1]);
    if (step_count)
        take_steps(worker, step_count);
    for (struct block *block = worker->blocks; block < worker->blocks + SLOTS; block++) {
        if (block->address) {
            step_read(worker, block);
            step_free(worker, block);
        }
    }
    MUST(cuStreamSynchronize(worker->stream));
    MUST(cuStreamDestroy(worker->stream));
    pthread_rwlock_unlock(&in_use);
    release();
}

/* The reset takes a live block with it, and one whose free is still queued. */
static void reset(struct worker *worker)
{
    pthread_rwlock_wrlock(&in_use);
    retain();
    worker->stream = new_stream();
    worker->slow_fill = current_slow_fill();
    struct block queued = {.address = allocate(KIB), .size = KIB};
    CUdeviceptr left = allocate(worker->large_size);
    spoil_later(worker, &queued);
    MUST(cuMemFreeAsync(queued.address, worker->stream));
    MUST(cuDevicePrimaryCtxReset(0));
    retain();
    EXPECT(!is_live(left));
    pthread_rwlock_unlock(&in_use);
    release();
    release();
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    size_t visits = setting("CONFORMANCE_VISITS", 60),
           most_steps = setting("CONFORMANCE_STEPS", 40);
    for (size_t i = 0; i < visits; i++) {
        /* The threads start together, so their brief visits coincide. */
        visit(worker, i < visits / 2 ? 0 : below(worker, most_steps));
        if (below(worker, 4) == 0) {
            retain();
            release();
        }
        if (below(worker, visits < 16 ? 2 * visits : 16) == 0)
            reset(worker);
    }
    return NULL;
}

static void run_threads(uint64_t seed)
{
    struct worker workers[MOST_THREADS];
    size_t count = 2 + seed % (MOST_THREADS - 1);
    observe("seed %llu", (unsigned long long)seed);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (struct worker){.random = seed * MOST_THREADS + i,
                                     .large_size = LARGE_BYTES / count / GRANULE * GRANULE};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    }
    for (size_t i = 0; i < count; i++) {
        pthread_join(workers[i].thread, NULL);
        observe("thread %zu read %016llx", i, (unsigned long long)workers[i].digest);
    }
}

CASE(threads, random_threads, ANY_FREE)
{
    malloc_async = dlsym(RTLD_DEFAULT, "cudapool_malloc_async");
    free_async = dlsym(RTLD_DEFAULT, "cudapool_free_async");
    release();
    uint64_t first = setting("CONFORMANCE_FIRST_SEED", 1);
    for (uint64_t seed = first; seed < first + setting("CONFORMANCE_SEEDS", 3); seed++)
        run_threads(seed);
    rig_start();
}
