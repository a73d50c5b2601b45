#include "interpose/alloc/stream_pool.h"

#include "interpose/alloc/alloc.h"
#include "interpose/alloc/backend.h"
#include "interpose/alloc/capture.h"
#include "interpose/alloc/context.h"
#include "interpose/alloc/failure.h"
#include "interpose/alloc/sampling.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/base/options.h"
#include "interpose/driver/sanitizer.h"
#include "interpose/state/entry_guard.h"
#include "tracker/stacks/capture.h"

#include <pthread.h>

/* Never freed: a new stream takes over an ended pool. */
struct stream_pool {
    struct cuda_pool cuda;
    struct stream_pool *next; /* of its context */
    enum {
        PHASE_OPEN,
        PHASE_ENDED, /* event marks the end of its stream's work */
        PHASE_BUSY /* changing hands; or its end could not be marked, and only a trim empties it */
    } phase;
    struct stream_key key;
    CUstream marked; /* an event on this stream follows the pool's work */
    CUevent event;
    unsigned borrowers; /* threads that are recording or waiting for event */
    UT_hash_handle hh;
};

/* A pool takes 2 MiB for its first small block. Past this many, streams share the context's. */
enum { MAX_SMALL_POOLS = 32 };

GUARDED static struct stream_pool *open_pools, *latest;
static atomic_bool any_pools;

struct stream_key stream_key_of(CUstream stream)
{
    struct stream_key key = {(uintptr_t)stream, NULL};
    if (stream_is_default(stream)) {
        key.stream = stream_identity(stream);
        driver.cuCtxGetCurrent(&key.context);
    }
    return key;
}

static bool serves(const struct stream_pool *pool, const struct stream_key *key)
{
    return pool->phase == PHASE_OPEN && pool->key.stream == key->stream &&
           pool->key.context == key->context;
}

bool stream_pool_owns(const struct stream_key *key, const struct range *range)
{
    const struct cuda_pool *pool = pool_of(range->slab);
    return pool != &pool->context->pool &&
           serves(container_of(pool, struct stream_pool, cuda), key);
}

LOCKED static struct stream_pool *find(const struct stream_key *key)
{
    struct stream_pool *pool = latest;
    if (!pool || !serves(pool, key)) {
        HASH_FIND_BYHASHVALUE(hh, open_pools, key, sizeof *key, hash_word(key->stream), pool);
        latest = pool;
    }
    return pool;
}

/* ---- Opening and ending ---- */

LOCKED static void end_relocking(struct stream_pool *pool)
{
    struct context *context = pool->cuda.context;
    uint64_t generation = context->generation;
    HASH_DELETE(hh, open_pools, pool);
    pool->phase = PHASE_BUSY;
    state_await(&pool->borrowers, 0);
    state_await_teardowns();
    if (context->generation != generation)
        return;
    bool is_held = capture_block(), pushed = false;
    CUcontext handle = context->handle;
    state_begin_foreign_call();
    state_unlock();
    /* During a capture the record would join it, or on the legacy stream invalidate it. */
    bool may_record =
        is_held || (pool->marked != CU_STREAM_LEGACY && !stream_may_be_capturing(pool->marked));
    bool is_marked = may_record && driver_enter(handle, &pushed) == CUDA_SUCCESS &&
                     driver.cuEventRecord(pool->event, pool->marked) == CUDA_SUCCESS;
    driver_leave(pushed);
    state_lock();
    state_end_foreign_call();
    if (is_held)
        capture_unblock();
    if (is_marked && context->generation == generation)
        pool->phase = PHASE_ENDED;
}

void stream_pool_end(CUstream stream)
{
    if (!any_pools || stream_is_default(stream))
        return;
    state_lock();
    struct stream_pool *pool = find(&(struct stream_key){(uintptr_t)stream, NULL});
    if (pool)
        end_relocking(pool);
    state_unlock();
}

static void end_own_pools(void *identity)
{
    ENTRY_GUARD();
    state_lock();
    for (struct context *context = state.contexts; context; context = context->next) {
        struct stream_pool *pool = find(&(struct stream_key){(uintptr_t)identity, context->handle});
        if (pool)
            end_relocking(pool);
    }
    state_unlock();
}

static pthread_key_t thread_end;
static bool has_thread_end;

static void create_thread_end(void)
{
    has_thread_end = !pthread_key_create(&thread_end, end_own_pools);
}

static void end_with_thread(uintptr_t identity)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_thread_end);
    if (has_thread_end)
        pthread_setspecific(thread_end, (void *)identity);
}

/* A busy pool with no work pending, or NULL. Waiting for an
 * ended stream instead could stall a new one that has nothing to do with it. */
LOCKED static struct stream_pool *claim_quiet_relocking(struct context *context)
{
    for (struct stream_pool *pool = context->stream_pools; pool; pool = pool->next) {
        if (pool->phase != PHASE_ENDED)
            continue;
        CUevent event = pool->event;
        pool->phase = PHASE_BUSY;
        state_unlock();
        bool is_quiet = !event || driver.cuEventQuery(event) == CUDA_SUCCESS;
        state_lock();
        if (is_quiet)
            return pool;
        pool->phase = PHASE_ENDED;
    }
    struct stream_pool *pool = calloc(1, sizeof *pool);
    if (pool) {
        pool->phase = PHASE_BUSY;
        pool->cuda.core.starts_small = true;
        pool->next = context->stream_pools;
        context->stream_pools = pool;
    }
    return pool;
}

LOCKED static CUresult add_event_relocking(struct stream_pool *pool, CUcontext handle)
{
    CUevent event = NULL;
    bool pushed;
    state_unlock();
    CUresult result = driver_enter(handle, &pushed);
    if (result == CUDA_SUCCESS)
        result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    driver_leave(pushed);
    state_lock();
    pool->event = result == CUDA_SUCCESS ? event : NULL;
    return result;
}

NOINLINE static CUresult open_pool(const struct stream_key *key, CUstream stream)
{
    struct context *context = context_of_stream(stream);
    if (!context || context->is_green)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (stream == CU_STREAM_PER_THREAD)
        end_with_thread(key->stream);
    any_pools = true;
    int mode = driver_relax();
    state_lock();
    struct stream_pool *pool = claim_quiet_relocking(context);
    CUresult result = !pool         ? CUDA_ERROR_OUT_OF_MEMORY
                      : pool->event ? CUDA_SUCCESS
                                    : add_event_relocking(pool, context->handle);
    if (pool) {
        state_await(&pool->borrowers, 0);
        backend_attach(&pool->cuda, context, false, 0);
        pool->phase = PHASE_ENDED;
    }
    if (result == CUDA_SUCCESS && !find(key)) {
        pool->key = *key;
        /* No other thread can name a thread's own stream, but the legacy stream waits for it. */
        pool->marked = stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : stream;
        HASH_ADD_BYHASHVALUE(hh, open_pools, key, sizeof *key, hash_word(key->stream), pool);
        pool->phase = pool->hh.tbl ? PHASE_OPEN : PHASE_ENDED;
        result = pool->hh.tbl ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    }
    state_unlock();
    driver_restore(mode);
    return result == CUDA_SUCCESS ? result : CUDA_ERROR_NOT_SUPPORTED;
}

void stream_pools_forget(struct context *context)
{
    for (struct stream_pool *pool = context->stream_pools; pool; pool = pool->next) {
        if (pool->phase == PHASE_OPEN)
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an open pool is in the table
            HASH_DELETE(hh, open_pools, pool);
        if (pool->cuda.context)
            backend_forget(&pool->cuda);
        pool->phase = PHASE_ENDED;
        pool->event = NULL;
    }
}

/* ---- Finding a range ---- */

/* Makes stream wait for the work of the pool that had the
 * slab, and moves the slab over. */
LOCKED static bool move_slab_relocking(struct stream_pool *from, struct stream_pool *to,
                                       struct range *slab, CUstream stream)
{
    struct context *context = to->cuda.context;
    uint64_t generation = context->generation;
    bool is_open = from->phase == PHASE_OPEN, pushed;
    CUcontext handle = context->handle;
    unsigned *acquiring = &state.devices[context->device].group.acquiring;
    ++*acquiring;
    from->borrowers++;
    state_unlock();
    bool is_ordered =
        driver_enter(handle, &pushed) == CUDA_SUCCESS &&
        (!is_open || driver.cuEventRecord(from->event, from->marked) == CUDA_SUCCESS) &&
        driver.cuStreamWaitEvent(stream, from->event, 0) == CUDA_SUCCESS;
    driver_leave(pushed);
    state_lock();
    from->borrowers--;
    --*acquiring;
    if (context->generation != generation)
        return false;
    pool_deposit(is_ordered ? &to->cuda.core : &from->cuda.core, slab);
    return is_ordered;
}

LOCKED static struct range *take_from_others_relocking(struct stream_pool *pool, unsigned phase,
                                                       uint64_t size, uint64_t alignment,
                                                       CUstream stream)
{
    if (!capture_block())
        return NULL;
    bool has_moved = false;
    for (struct stream_pool *from = pool->cuda.context->stream_pools; from && !has_moved;
         from = from->next) {
        struct range *slab = from != pool && from->phase == phase && from->event
                                 ? pool_withdraw(&from->cuda.core, size, alignment)
                                 : NULL;
        has_moved = slab && move_slab_relocking(from, pool, slab, stream);
    }
    capture_unblock();
    return has_moved ? pool_take(&pool->cuda.core, size, alignment) : NULL;
}

/* Taking from an open pool ties two streams together, so
 * the pool first grows, until plenty lies idle. */
LOCKED NOINLINE static struct range *take_elsewhere_relocking(struct stream_pool *pool,
                                                              uint64_t size, uint64_t alignment,
                                                              CUstream stream, int *status)
{
    struct pool *own = &pool->cuda.core, *plain = &pool->cuda.context->pool.core;
    stream_free_poll_relocking();
    struct range *range = pool_take(own, size, alignment), *slab;
    if (!range && (slab = pool_withdraw(plain, size, alignment))) {
        pool_deposit(own, slab);
        range = pool_take(own, size, alignment);
    }
    if (!range)
        range = take_from_others_relocking(pool, PHASE_ENDED, size, alignment, stream);
    if (!range && own->group->stats.idle_bytes < own->group->max_idle / 8 &&
        pool_grow(own, size, alignment, &range) != POOL_OK)
        range = NULL;
    if (!range)
        range = take_from_others_relocking(pool, PHASE_OPEN, size, alignment, stream);
    if (!range)
        range = pool_take(plain, size, alignment);
    return range ? range : alloc_range_relocking(&pool->cuda, size, alignment, status);
}

LOCKED static struct stream_pool *find_or_open_relocking(const struct stream_key *key,
                                                         CUstream stream)
{
    struct stream_pool *pool = find(key);
    if (pool && !state.captures)
        return pool;
    state_unlock();
    bool is_usable = !capture_includes(stream) && (pool || open_pool(key, stream) == CUDA_SUCCESS);
    state_lock();
    return is_usable ? find(key) : NULL;
}

/* Its free then goes by an event, as that of any plain block on a stream does. */
NOINLINE static CUresult allocate_shared(uint64_t *address, struct request *request,
                                         uint64_t alignment)
{
    struct context *context = request->context = context_of_stream(request->stream);
    if (!context || context->is_green || capture_includes(request->stream))
        return CUDA_ERROR_NOT_SUPPORTED;
    request->device = context->device;
    if (options.fail_at && !alloc_begin(request))
        return CUDA_ERROR_OUT_OF_MEMORY;
    int status;
    struct alloc_op op = {.request = request};
    state_lock();
    struct range *range = alloc_range_relocking(&context->pool, request->size + sanitizer_red_zone,
                                                alignment, &status);
    if (range)
        alloc_record(&op, range);
    state_unlock();
    return (*address = alloc_finish(&op)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult stream_pool_allocate(uint64_t *address, uint64_t size, uint64_t alignment, CUstream stream)
{
    struct stream_key key = stream_key_of(stream);
    struct request request = {
        .kind = KIND_ASYNC, .size = size, .stream = stream, .stack = stack_capture()};
    state_lock();
    if (size <= POOL_LARGEST_SMALL && HASH_COUNT(open_pools) >= MAX_SMALL_POOLS && !find(&key)) {
        state_unlock();
        return allocate_shared(address, &request, alignment);
    }
    struct stream_pool *pool = find_or_open_relocking(&key, stream);
    if (!pool) {
        state_unlock();
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    request.context = pool->cuda.context;
    request.device = request.context->device;
    if (options.fail_at) {
        state_unlock();
        if (!alloc_begin(&request))
            return CUDA_ERROR_OUT_OF_MEMORY;
        state_lock();
    }
    int status = POOL_OK;
    size += sanitizer_red_zone;
    struct range *range = pool_take(&pool->cuda.core, size, alignment);
    struct alloc_op op = {.request = &request};
    bool has_missed = !range;
    if (range || (range = take_elsewhere_relocking(pool, size, alignment, stream, &status)))
        alloc_record(&op, range);
    bool is_allowed =
        range || limit_allows(&state.devices[request.device].limit, *held_bytes(request.device),
                              round_up(size, POOL_GRANULE));
    state_unlock();
    if (has_missed)
        sample_if_grown(request.device);
    if (range)
        return (*address = alloc_finish(&op)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    if (status == POOL_NO_MEMORY)
        failure_explain(&request, is_allowed ? REFUSED_BY_DRIVER : REFUSED_BY_LIMIT);
    return status < 0 ? CUDA_ERROR_OUT_OF_MEMORY : (CUresult)status;
}
