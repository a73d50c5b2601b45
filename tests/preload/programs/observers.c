/* cudapool_add_observer and cudapool_remove_observer. */
#include "device.h"

#include <cudapool.h>
#include <sched.h>
#include <stdatomic.h>

struct log {
    int count;
    cudapool_event event;
    cudapool_block block;
};

static void record(cudapool_event event, const cudapool_block *block, void *user)
{
    struct log *log = user;
    *log = (struct log){log->count + 1, event, *block};
    /* The block is valid for both events. */
    unsigned long long id;
    MUST(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (uintptr_t)block->base));
}

static void expect(struct log *log, cudapool_event event, struct memory memory, cudapool_kind kind)
{
    EQUAL(log->count, 1);
    CHECK(log->event == event && log->block.kind == kind && log->block.device == 0);
    CHECK(log->block.base == (void *)memory.address && log->block.size == memory.size);
    log->count = 0;
}

SCENARIO(observe_each_kind)
{
    static const struct {
        enum memory_kind asked;
        cudapool_kind announced;
    } kinds[] = {{DEVICE, CUDAPOOL_KIND_DEVICE},
                 {MANAGED, CUDAPOOL_KIND_MANAGED},
                 {PINNED, CUDAPOOL_KIND_PINNED},
                 {ASYNC, CUDAPOOL_KIND_ASYNC}};
    struct log log = {0};
    MUST(cudapool_add_observer(record, &log));
    use_gpu(0);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct memory memory = {kinds[i].asked, 1000 + i, 0};
        MUST(memory_allocate(&memory));
        expect(&log, CUDAPOOL_EVENT_ALLOCATE, memory, kinds[i].announced);
        MUST(memory_free(&memory));
        expect(&log, CUDAPOOL_EVENT_FREE, memory, kinds[i].announced);
    }
    CHECK(memory_allocate(&(struct memory){DEVICE, (size_t)1 << 50, 0}));
    CHECK(cuMemFree(512));
    MUST(cudapool_remove_observer(record, &log));
    MUST(cuMemFree(allocate(KIB)));
    EQUAL(log.count, 0);
    EQUAL(cudapool_remove_observer(record, &log), CUDAPOOL_ERROR_NOT_FOUND);
}

static void use_cuda(cudapool_event event, const cudapool_block *block, void *calls)
{
    (void)event;
    ++*(int *)calls;
    CUdeviceptr scratch = allocate(block->size);
    CHECK(scratch != (uintptr_t)block->base);
    MUST(cuMemcpyDtoD(scratch, (uintptr_t)block->base, block->size));
    MUST(cuMemFree(scratch));
    MUST(cudapool_trim(0, NULL));
}

SCENARIO(observer_calls_cuda)
{
    int calls = 0;
    use_gpu(0);
    MUST(cudapool_add_observer(use_cuda, &calls));
    MUST(cuMemFree(allocate(3 * MIB)));
    EQUAL(calls, 2);
}

static void remove_self(cudapool_event event, const cudapool_block *block, void *calls)
{
    (void)event;
    (void)block;
    ++*(int *)calls;
    MUST(cudapool_remove_observer(remove_self, calls));
}

SCENARIO(sixteen_observers)
{
    int calls[17] = {0};
    use_gpu(0);
    for (int i = 0; i < 16; i++)
        MUST(cudapool_add_observer(remove_self, &calls[i]));
    CHECK(cudapool_add_observer(remove_self, &calls[16]));
    MUST(cuMemFree(allocate(KIB)));
    for (int i = 0; i < 17; i++)
        EQUAL(calls[i], i < 16);
    MUST(cudapool_add_observer(remove_self, &calls[16]));
}

enum { THREADS = 6, ROUNDS = 2000 };

static pthread_mutex_t announced_lock = PTHREAD_MUTEX_INITIALIZER;
static void *announced[THREADS];
static int events;

static void **slot_of(const void *base)
{
    for (int i = 0; i < THREADS; i++)
        if (announced[i] == base)
            return &announced[i];
    return NULL;
}

/* Fails if an address is announced again before its free was. */
static void mirror(cudapool_event event, const cudapool_block *block, void *unused)
{
    (void)unused;
    bool is_new = event == CUDAPOOL_EVENT_ALLOCATE;
    pthread_mutex_lock(&announced_lock);
    void **slot = slot_of(is_new ? NULL : block->base);
    CHECK(slot && !(is_new && slot_of(block->base)));
    *slot = is_new ? block->base : NULL;
    events++;
    pthread_mutex_unlock(&announced_lock);
}

static void *allocate_and_free(void *unused)
{
    use_gpu(0);
    for (int i = 0; i < ROUNDS; i++)
        MUST(cuMemFree(allocate(KIB)));
    return unused;
}

SCENARIO(observe_threads)
{
    MUST(cudapool_add_observer(mirror, NULL));
    run_threads(THREADS, allocate_and_free);
    EQUAL(events, 2 * THREADS * ROUNDS);
}

static atomic_bool is_removed, was_called;

static void linger(cudapool_event event, const cudapool_block *block, void *unused)
{
    (void)event;
    (void)block;
    (void)unused;
    was_called = true;
    sched_yield();
    CHECK(!is_removed);
}

SCENARIO(removal_waits_for_callers)
{
    start_load(2);
    for (int i = 0; i < 20; i++) {
        is_removed = was_called = false;
        MUST(cudapool_add_observer(linger, NULL));
        while (!was_called)
            sched_yield();
        MUST(cudapool_remove_observer(linger, NULL));
        is_removed = true;
        sched_yield();
    }
}
