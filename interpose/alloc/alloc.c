#include "interpose/alloc/alloc.h"

#include "interpose/alloc/aligned.h"
#include "interpose/alloc/backend.h"
#include "interpose/alloc/caches.h"
#include "interpose/alloc/failure.h"
#include "interpose/alloc/fill.h"
#include "interpose/alloc/job.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/sampling.h"
#include "interpose/alloc/stream_free.h"
#include "interpose/alloc/trim.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/sanitizer.h"
#include "interpose/session/session.h"
#include "interpose/state/observers.h"
#include "report/io/log.h"
#include "tracker/stacks/capture.h"

#include <stdlib.h>

bool alloc_begin(struct request *request)
{
    static _Atomic uint64_t attempts;
    request->stack = stack_capture();
    if (!options.fail_at || request->kind == KIND_GL || ++attempts != options.fail_at)
        return true;
    failure_explain(request, REFUSED_BY_FAIL_AT);
    return false;
}

static void prepare_block(uint64_t key, const struct request *request)
{
    /* The host would write out of stream order, and the GPU may have no access. */
    bool is_from_host_pool = request->kind == KIND_PINNED && request->stream;
    if (options.fill && !is_from_host_pool)
        fill_block(key, request);
    if (observers_any())
        observers_announce(
            CUDAPOOL_EVENT_ALLOCATE,
            &(struct block_event){key, request->size, request->kind, request->device, 0});
}

/* ---- By the driver ---- */

static CUresult call_within_limit(struct call *call, const struct request *request,
                                  uint64_t *stored, enum refuser *refuser)
{
    int device = request->kind == KIND_PINNED ? PINNED_MEMORY : request->device;
    uint64_t charge = request_charge(request);
    struct retry retry = {.size = charge};
    CUresult result;
    do {
        state_lock();
        bool is_reserved = device_reserve(request->device, charge);
        state_unlock();
        bool is_allowed =
            is_reserved &&
            (!charge || job_admit(request->device, request->kind == KIND_ASYNC ? charge : 0));
        *refuser = is_allowed ? REFUSED_BY_DRIVER : REFUSED_BY_LIMIT;
        result = is_allowed ? driver_call(call) : CUDA_ERROR_OUT_OF_MEMORY;
        if (request->stream)
            result = aligned_adopt(stored, request->stream, request->padding, result);
        if (is_reserved && result != CUDA_SUCCESS) {
            state_lock();
            device_unreserve(request->device, charge);
            state_unlock();
        }
    } while (result == CUDA_ERROR_OUT_OF_MEMORY && trim_for_retry(device, &retry));
    return result;
}

CUresult alloc_by_driver(struct call *call, struct request *request, struct answer answer)
{
    int device = request->device;
    uint64_t charge = request_charge(request);
    enum refuser refuser;
    CUresult result = call_within_limit(call, request, answer.stored, &refuser);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        if (refuser == REFUSED_BY_LIMIT)
            *answer.stored = 0;
        failure_explain(request, refuser);
    }
    if (result != CUDA_SUCCESS)
        return result;
    uint64_t key = key_of(answer.tag, *answer.stored);
    if (answer.correct)
        answer.correct(call, key, request);
    state_lock();
    state_await_teardowns();
    device_unreserve(device, charge);
    bool is_counted = key && block_add(key, request, NULL);
    state_unlock();
    sample_if_grown(request->device);
    if (is_counted && answer.tag == KEY_ADDRESS)
        prepare_block(key, request);
    return result;
}

CUresult alloc_uncounted(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS) {
        session_begin();
        state_lock();
        state.tracker.incomplete = true;
        state_unlock();
    }
    return result;
}

/* ---- From a pool ---- */

LOCKED static bool make_room_relocking(struct pool *pool, uint64_t size)
{
    return !state.teardowns && pool_group_make_room(pool->group, size);
}

LOCKED static bool trim_relocking(struct pool *core, void *retry)
{
    const struct cuda_pool *pool = container_of(core, struct cuda_pool, core);
    state_unlock();
    bool may_help = trim_for_retry(pool->is_pinned ? PINNED_MEMORY : pool->context->device, retry);
    state_lock();
    return may_help;
}

struct range *alloc_range_relocking(struct cuda_pool *pool, uint64_t size, uint64_t alignment,
                                    int *status)
{
    struct range *range = pool_take(&pool->core, size, alignment);
    if (!range && state.pending_frees && !pool->is_pinned) {
        stream_free_poll_relocking();
        range = pool_take(&pool->core, size, alignment);
    }
    if (!range)
        range = resting_take_relocking(pool, size, alignment);
    struct pool_relief relief = {make_room_relocking, trim_relocking,
                                 &(struct retry){.size = size}};
    *status = range ? POOL_OK : policy_serve_miss(&pool->core, size, alignment, &relief, &range);
    return *status == POOL_OK ? range : NULL;
}

void alloc_record(struct alloc_op *op, struct range *range)
{
    op->heap = range->slab->tag;
    if (block_add(range->address, op->request, range))
        op->address = range->address;
    else
        pool_free(range);
}

uint64_t alloc_finish(const struct alloc_op *op)
{
    if (op->address && op->heap)
        sanitizer_add_block(op->heap, op->address, op->request->size);
    if (op->address)
        prepare_block(op->address, op->request);
    return op->address;
}

LOCKED NOINLINE static void reserve_initial_relocking(struct context *context)
{
    struct device *device = &state.devices[context->device];
    device->has_reserved = true;
    uint64_t refused = policy_reserve_initial(&context->pool.core, &options.pool, device->capacity);
    if (!refused)
        return;
    state_unlock();
    log_warning("CUDAPOOL_INITIAL_SIZE: %s does not fit on GPU %d%s; the pool grows as needed",
                size_label(refused).text, context->device,
                refused > size_in_bytes(options.pool.limit, device->capacity)
                    ? " under CUDAPOOL_LIMIT"
                    : "");
    state_lock();
}

LOCKED static struct cuda_pool *pool_for_relocking(const struct request *request,
                                                   unsigned pinned_flags)
{
    struct context *context = request->context;
    if (request->kind == KIND_DEVICE) {
        if (!state.devices[context->device].has_reserved)
            reserve_initial_relocking(context);
        return &context->pool;
    }
    if (!state.pinned.core.max_idle)
        return NULL;
    struct cuda_pool **pool = &context->pinned[pinned_flags];
    if (!*pool && (*pool = calloc(1, sizeof **pool)))
        backend_attach(*pool, context, true, pinned_flags);
    return *pool;
}

static uint64_t padded_size(const struct request *request)
{
    return request->size + (request->kind == KIND_DEVICE ? sanitizer_red_zone : 0);
}

LOCKED static void take_from_slabs(void *data)
{
    struct alloc_op *op = data;
    struct context *context = op->request->context;
    struct cuda_pool *pool =
        op->request->kind == KIND_DEVICE ? &context->pool : context->pinned[op->pinned_flags];
    struct range *range =
        pool && !state.captures ? pool_take(&pool->core, padded_size(op->request), 0) : NULL;
    if (range)
        alloc_record(op, range);
}

NOINLINE static uint64_t take_from_new_slab(const struct request *request, unsigned pinned_flags)
{
    int status;
    state_lock();
    uint64_t held = *held_bytes(request->device);
    struct cuda_pool *pool = state.captures ? NULL : pool_for_relocking(request, pinned_flags);
    struct range *range =
        pool ? alloc_range_relocking(pool, padded_size(request), 0, &status) : NULL;
    struct alloc_op op = {.request = request};
    if (range)
        alloc_record(&op, range);
    struct pool_group *overfull =
        pool && pool_group_is_over(pool->core.group) ? pool->core.group : NULL;
    bool has_grown = *held_bytes(request->device) != held;
    state_unlock();
    if (overfull)
        trim_over_cap(overfull);
    if (has_grown)
        sample_if_grown(request->device);
    return alloc_finish(&op);
}

uint64_t alloc_from_pool(const struct request *request, unsigned pinned_flags)
{
    if (options.mode != MODE_POOL || request->size - 1 >= POOL_LARGEST_REQUEST ||
        pinned_flags >= PINNED_FLAG_SETS || request->context->is_green || coverage_gap() ||
        is_for_cache(request) || driver_check_context() != CUDA_SUCCESS)
        return 0;
    struct alloc_op op = {.request = request, .pinned_flags = pinned_flags};
    state_combine(take_from_slabs, &op);
    return op.address ? alloc_finish(&op) : take_from_new_slab(request, pinned_flags);
}
