#include "interpose/lanes.h"

#include "interpose/allocate.h"
#include "interpose/capture.h"
#include "interpose/contexts.h"
#include "interpose/entry.h"
#include "interpose/options.h"
#include "interpose/parking.h"
#include "interpose/sanitizer.h"
#include "interpose/shortage.h"
#include "interpose/supply.h"

#include <pthread.h>

/* Never freed: a new stream takes over an ended lane. */
struct lane {
    struct source source;
    struct lane *next; /* of its context */
    enum {
        LANE_OPEN,
        LANE_ENDED, /* event marks the end of its stream's work */
        LANE_BUSY   /* changing hands; or its end could not be marked, and only a trim empties it */
    } state;
    struct lane_key key;
    CUstream marked; /* an event on this stream follows the lane's work */
    CUevent event;
    unsigned borrowers; /* threads that are recording or waiting for event */
    UT_hash_handle hh;
};

static struct lane *open_lanes, *latest;
static atomic_bool any_lanes;

struct lane_key lane_key_of(CUstream stream)
{
    struct lane_key key = {(uintptr_t)stream, NULL};
    if (stream_is_default(stream)) {
        key.stream = stream_identity(stream);
        driver.get_current(&key.context);
    }
    return key;
}

static bool serves(const struct lane *lane, const struct lane_key *key)
{
    return lane->state == LANE_OPEN && lane->key.stream == key->stream &&
           lane->key.context == key->context;
}

bool lane_owns(const struct lane_key *key, const struct range *range)
{
    const struct source *source = (const struct source *)range->slab->pool;
    return source != &source->context->source && serves((const struct lane *)source, key);
}

/* Locked. */
static struct lane *find(const struct lane_key *key)
{
    struct lane *lane = latest;
    if (!lane || !serves(lane, key)) {
        HASH_FIND_BYHASHVALUE(hh, open_lanes, key, sizeof *key, hash_word(key->stream), lane);
        latest = lane;
    }
    return lane;
}

/* ---- Opening and ending ---- */

/* Locked, and drops the lock meanwhile. */
static void end_lane(struct lane *lane)
{
    struct context *context = lane->source.context;
    uint64_t generation = context->generation;
    HASH_DELETE(hh, open_lanes, lane);
    lane->state = LANE_BUSY;
    books_await_zero(&lane->borrowers);
    books_await_teardowns();
    if (context->generation != generation)
        return;
    bool is_held = capture_hold(), pushed = false;
    CUcontext handle = context->handle;
    books_begin_foreign_call();
    books_unlock();
    /* During a capture the record would join it, or on the legacy stream invalidate it. */
    bool may_record =
        is_held || (lane->marked != CU_STREAM_LEGACY && !stream_may_be_capturing(lane->marked));
    bool is_marked = may_record && driver_enter(handle, &pushed) == CUDA_SUCCESS &&
                     driver.record_event(lane->event, lane->marked) == CUDA_SUCCESS;
    driver_leave(pushed);
    books_lock();
    books_end_foreign_call();
    if (is_held)
        capture_release();
    if (is_marked && context->generation == generation)
        lane->state = LANE_ENDED;
}

CUresult lanes_destroy_stream(struct call *call)
{
    CUstream stream = call_stream(call);
    if (any_lanes && !stream_is_default(stream)) {
        books_lock();
        struct lane *lane = find(&(struct lane_key){(uintptr_t)stream, NULL});
        if (lane)
            end_lane(lane);
        books_unlock();
    }
    bool was_capturing = capture_includes(stream);
    CUresult result = call_driver(call);
    if (result == CUDA_SUCCESS && was_capturing)
        capture_drop(stream);
    return result;
}

static void end_own_lanes(void *identity)
{
    ENTRY_GUARD();
    books_lock();
    for (struct context *context = books.contexts; context; context = context->next) {
        struct lane *lane = find(&(struct lane_key){(uintptr_t)identity, context->handle});
        if (lane)
            end_lane(lane);
    }
    books_unlock();
}

static pthread_key_t thread_end;
static bool has_thread_end;

static void create_thread_end(void)
{
    has_thread_end = !pthread_key_create(&thread_end, end_own_lanes);
}

static void end_with_thread(uintptr_t identity)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_thread_end);
    if (has_thread_end)
        pthread_setspecific(thread_end, (void *)identity);
}

/* Locked, and drops the lock meanwhile. A busy lane with no work pending, or NULL. Waiting for an
 * ended stream instead could stall a new one that has nothing to do with it. */
static struct lane *claim_quiet_lane(struct context *context)
{
    for (struct lane *lane = context->lanes; lane; lane = lane->next) {
        if (lane->state != LANE_ENDED)
            continue;
        CUevent event = lane->event;
        lane->state = LANE_BUSY;
        books_unlock();
        bool is_quiet = !event || driver.query_event(event) == CUDA_SUCCESS;
        books_lock();
        if (is_quiet)
            return lane;
        lane->state = LANE_ENDED;
    }
    struct lane *lane = calloc(1, sizeof *lane);
    if (lane) {
        lane->state = LANE_BUSY;
        lane->source.pool.starts_small = true;
        lane->next = context->lanes;
        context->lanes = lane;
    }
    return lane;
}

/* Locked, and drops the lock meanwhile. */
static CUresult add_event(struct lane *lane, CUcontext handle)
{
    CUevent event = NULL;
    bool pushed;
    books_unlock();
    CUresult result = driver_enter(handle, &pushed);
    if (result == CUDA_SUCCESS)
        result = driver.create_event(&event, CU_EVENT_DISABLE_TIMING);
    driver_leave(pushed);
    books_lock();
    lane->event = result == CUDA_SUCCESS ? event : NULL;
    return result;
}

RARE static CUresult open_lane(const struct lane_key *key, CUstream stream)
{
    struct context *context = context_of_stream(stream);
    if (!context || context->is_green)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (stream == CU_STREAM_PER_THREAD)
        end_with_thread(key->stream);
    any_lanes = true;
    int mode = driver_relax();
    books_lock();
    struct lane *lane = claim_quiet_lane(context);
    CUresult result = !lane         ? CUDA_ERROR_OUT_OF_MEMORY
                      : lane->event ? CUDA_SUCCESS
                                    : add_event(lane, context->handle);
    if (lane) {
        books_await_zero(&lane->borrowers);
        supply_attach(&lane->source, context, false, 0);
        lane->state = LANE_ENDED;
    }
    if (result == CUDA_SUCCESS && !find(key)) {
        lane->key = *key;
        /* No other thread can name a thread's own stream, but the legacy stream waits for it. */
        lane->marked = stream == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : stream;
        HASH_ADD_BYHASHVALUE(hh, open_lanes, key, sizeof *key, hash_word(key->stream), lane);
        lane->state = lane->hh.tbl ? LANE_OPEN : LANE_ENDED;
        result = lane->hh.tbl ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    }
    books_unlock();
    driver_restore(mode);
    return result == CUDA_SUCCESS ? result : CUDA_ERROR_NOT_SUPPORTED;
}

void lanes_forget(struct context *context)
{
    for (struct lane *lane = context->lanes; lane; lane = lane->next) {
        if (lane->state == LANE_OPEN)
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an open lane is in the table
            HASH_DELETE(hh, open_lanes, lane);
        if (lane->source.context)
            supply_forget(&lane->source);
        lane->state = LANE_ENDED;
        lane->event = NULL;
    }
}

/* ---- Finding a range ---- */

/* Locked, and drops the lock meanwhile. Makes stream wait for the work of the lane that had the
 * slab, and moves the slab over. */
static bool move_slab(struct lane *from, struct lane *to, struct range *slab, CUstream stream)
{
    struct context *context = to->source.context;
    uint64_t generation = context->generation;
    bool is_open = from->state == LANE_OPEN, pushed;
    CUcontext handle = context->handle;
    unsigned *acquiring = &books.devices[context->device].supply.acquiring;
    ++*acquiring;
    from->borrowers++;
    books_unlock();
    bool is_ordered =
        driver_enter(handle, &pushed) == CUDA_SUCCESS &&
        (!is_open || driver.record_event(from->event, from->marked) == CUDA_SUCCESS) &&
        driver.wait_in_stream(stream, from->event, 0) == CUDA_SUCCESS;
    driver_leave(pushed);
    books_lock();
    from->borrowers--;
    --*acquiring;
    if (context->generation != generation)
        return false;
    pool_deposit(is_ordered ? &to->source.pool : &from->source.pool, slab);
    return is_ordered;
}

/* Locked, and drops the lock meanwhile. */
static struct range *take_from_lanes(struct lane *lane, unsigned state, uint64_t size,
                                     uint64_t alignment, CUstream stream)
{
    if (!capture_hold())
        return NULL;
    bool has_moved = false;
    for (struct lane *from = lane->source.context->lanes; from && !has_moved; from = from->next) {
        struct range *slab = from != lane && from->state == state && from->event
                                 ? pool_withdraw(&from->source.pool, size, alignment)
                                 : NULL;
        has_moved = slab && move_slab(from, lane, slab, stream);
    }
    capture_release();
    return has_moved ? pool_take(&lane->source.pool, size, alignment) : NULL;
}

/* Locked, and drops the lock meanwhile. Taking from an open lane ties two streams together, so
 * the pool first grows, until plenty lies idle. */
RARE static struct range *take_elsewhere(struct lane *lane, uint64_t size, uint64_t alignment,
                                         CUstream stream, int *status)
{
    struct pool *pool = &lane->source.pool, *plain = &lane->source.context->source.pool;
    if (books.parked) {
        books_unlock();
        parking_poll();
        books_lock();
    }
    struct range *range = pool_take(pool, size, alignment), *slab;
    if (!range && (slab = pool_withdraw(plain, size, alignment))) {
        pool_deposit(pool, slab);
        range = pool_take(pool, size, alignment);
    }
    if (!range)
        range = take_from_lanes(lane, LANE_ENDED, size, alignment, stream);
    if (!range && pool->group->stats.idle_bytes < pool->group->max_idle / 8 &&
        pool_grow(pool, size, alignment, &range) != POOL_OK)
        range = NULL;
    if (!range)
        range = take_from_lanes(lane, LANE_OPEN, size, alignment, stream);
    if (!range)
        range = pool_take(plain, size, alignment);
    return range ? range : allocate_range(&lane->source, size, alignment, status);
}

/* Locked, and drops the lock meanwhile. */
static struct lane *find_or_open(const struct lane_key *key, CUstream stream)
{
    struct lane *lane = find(key);
    if (lane && !books.captures)
        return lane;
    books_unlock();
    bool is_usable = !capture_includes(stream) && (lane || open_lane(key, stream) == CUDA_SUCCESS);
    books_lock();
    return is_usable ? find(key) : NULL;
}

CUresult lanes_allocate(uint64_t *address, uint64_t size, uint64_t alignment, CUstream stream)
{
    struct lane_key key = lane_key_of(stream);
    struct request request = {
        .kind = KIND_ASYNC, .size = size, .stream = stream, .stack = stack_capture()};
    books_lock();
    struct lane *lane = find_or_open(&key, stream);
    if (!lane) {
        books_unlock();
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    request.context = lane->source.context;
    request.device = request.context->device;
    if (options.fail_at) {
        books_unlock();
        if (!allocate_begin(&request))
            return CUDA_ERROR_OUT_OF_MEMORY;
        books_lock();
    }
    int status = POOL_OK;
    size += sanitizer_red_zone;
    struct range *range = pool_take(&lane->source.pool, size, alignment);
    if (range || (range = take_elsewhere(lane, size, alignment, stream, &status))) {
        *address = allocate_hand_out(range, &request);
        return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    }
    uint64_t least_slab = round_up(size, POOL_GRANULE);
    bool is_allowed = supply_promise(request.device, least_slab);
    supply_settle(request.device, is_allowed ? least_slab : 0);
    books_unlock();
    if (status == POOL_NO_MEMORY)
        shortage_explain(&request, is_allowed ? SHORTAGE_DRIVER : SHORTAGE_LIMIT);
    return status < 0 ? CUDA_ERROR_OUT_OF_MEMORY : (CUresult)status;
}
