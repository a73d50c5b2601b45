#include "interpose/allocate.h"

#include "interpose/capture.h"
#include "interpose/contexts.h"
#include "interpose/coverage.h"
#include "interpose/fill.h"
#include "interpose/mempools.h"
#include "interpose/notice.h"
#include "interpose/observers.h"
#include "interpose/options.h"
#include "interpose/parking.h"
#include "interpose/realigned.h"
#include "interpose/sanitizer.h"
#include "interpose/session.h"
#include "interpose/shortage.h"
#include "interpose/supply.h"

#include <stdlib.h>

/* The driver's, on every GPU that CUDA 11.8 and later support. */
enum { PITCH_ALIGNMENT = 512, WIDEST_POOLED_ROW = 1 << 30 };

bool allocate_begin(struct request *request)
{
    static _Atomic uint64_t attempts;
    request->stack = stack_capture();
    if (!options.fail_at || request->kind == KIND_GL || ++attempts != options.fail_at)
        return true;
    shortage_explain(request, SHORTAGE_INJECTED);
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
            &(struct sighting){key, request->size, request->kind, request->device, 0});
}

/* ---- By the driver ---- */

static CUresult call_within_limit(struct call *call, const struct request *request, uint64_t charge,
                                  enum shortage *shortage)
{
    int device = request->kind == KIND_PINNED ? PINNED_MEMORY : request->device;
    struct retry retry = {0};
    CUresult result;
    do {
        books_lock();
        bool is_allowed = supply_promise(request->device, charge);
        books_unlock();
        *shortage = is_allowed ? SHORTAGE_DRIVER : SHORTAGE_LIMIT;
        result = is_allowed ? call_driver(call) : CUDA_ERROR_OUT_OF_MEMORY;
        if (request->stream)
            result = realigned_adopt(call, request->padding, result);
        if (is_allowed && result != CUDA_SUCCESS) {
            books_lock();
            supply_settle(request->device, charge);
            books_unlock();
        }
    } while (result == CUDA_ERROR_OUT_OF_MEMORY && supply_reclaim(device, &retry));
    return result;
}

/* What only the driver's answer tells. */
static void correct_request(const struct call *call, uint64_t address, struct request *request)
{
    int device;
    if (call->hook->id == HOOK_MemAllocPitch_v2)
        request->size = *(size_t *)call->args[1] * call->args[3];
    if (request->kind == KIND_ASYNC && call->hook->arity == 4 &&
        driver.get_attribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) ==
            CUDA_SUCCESS &&
        device_prepare(device))
        request->device = device;
}

CUresult allocate_by_driver(struct call *call, struct request *request, enum key_tag tag)
{
    int device = request->device;
    bool is_registered = request->flags & BLOCK_REGISTERED;
    uint64_t charge = request_charge(request);
    enum shortage shortage;
    CUresult result = call_within_limit(call, request, charge, &shortage);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        if (shortage == SHORTAGE_LIMIT && call->args[0])
            *(uint64_t *)call->args[0] = 0;
        shortage_explain(request, shortage);
    }
    if (result != CUDA_SUCCESS)
        return result;
    uint64_t key = key_of(tag, is_registered ? call->args[0] : *(uint64_t *)call->args[0]);
    correct_request(call, key, request);
    books_lock();
    books_await_teardowns();
    supply_settle(device, charge);
    bool is_counted = key && books_add(key, request, NULL);
    books_unlock();
    if (is_counted && tag == KEY_ADDRESS)
        prepare_block(key, request);
    return result;
}

CUresult allocate_uncounted(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS) {
        session_begin();
        books_lock();
        books.tracker.incomplete = true;
        books_unlock();
    }
    return result;
}

/* ---- From a pool ---- */

struct range *allocate_range(struct source *source, uint64_t size, uint64_t alignment, int *status)
{
    struct range *range = pool_take(&source->pool, size, alignment);
    if (!range && books.parked && !source->is_pinned) {
        books_unlock();
        parking_poll();
        books_lock();
        range = pool_take(&source->pool, size, alignment);
    }
    for (struct retry retry = {0}; !range;) {
        *status = pool_grow(&source->pool, size, alignment, &range);
        if (*status == POOL_NO_MEMORY && !books.teardowns &&
            pool_group_make_room(source->pool.group, size))
            *status = pool_grow(&source->pool, size, alignment, &range);
        if (*status != POOL_NO_MEMORY)
            return *status == POOL_OK ? range : NULL;
        books_unlock();
        bool may_help =
            supply_reclaim(source->is_pinned ? PINNED_MEMORY : source->context->device, &retry);
        books_lock();
        range = pool_take(&source->pool, size, alignment);
        if (!may_help)
            break;
    }
    return range;
}

/* An allocation from a pool. */
struct handout {
    const struct request *request;
    unsigned pinned_flags;
    uint64_t address; /* 0 until it has a block */
    void *heap;
};

/* Locked. */
static void count_range(struct handout *handout, struct range *range)
{
    handout->heap = range->slab->tag;
    if (books_add(range->address, handout->request, range))
        handout->address = range->address;
    else
        pool_free(range);
}

static uint64_t ready(const struct handout *handout)
{
    if (handout->address && handout->heap)
        sanitizer_add_block(handout->heap, handout->address, handout->request->size);
    if (handout->address)
        prepare_block(handout->address, handout->request);
    return handout->address;
}

uint64_t allocate_hand_out(struct range *range, const struct request *request)
{
    struct handout handout = {.request = request};
    count_range(&handout, range);
    books_unlock();
    return ready(&handout);
}

/* Locked, and drops the lock meanwhile. */
RARE static void reserve_initial_slab(struct context *context)
{
    struct device *device = &books.devices[context->device];
    uint64_t size = size_in_bytes(options.initial_size, device->capacity);
    device->has_reserved = true;
    if (!size || (size <= POOL_LARGEST_REQUEST && !pool_reserve(&context->source.pool, size)))
        return;
    books_unlock();
    notice("CUDAPOOL_INITIAL_SIZE: %s does not fit on GPU %d%s; the pool grows as needed",
           size_label(size).text, context->device,
           size > device->limit ? " under CUDAPOOL_LIMIT" : "");
    books_lock();
}

/* Locked. */
static struct source *source_for(const struct request *request, unsigned pinned_flags)
{
    struct context *context = request->context;
    if (request->kind == KIND_DEVICE) {
        if (!books.devices[context->device].has_reserved)
            reserve_initial_slab(context);
        return &context->source;
    }
    if (!books.pinned.group.max_idle)
        return NULL;
    struct source **source = &context->pinned[pinned_flags];
    if (!*source && (*source = calloc(1, sizeof **source)))
        supply_attach(*source, context, true, pinned_flags);
    return *source;
}

static uint64_t padded_size(const struct request *request)
{
    return request->size + (request->kind == KIND_DEVICE ? sanitizer_red_zone : 0);
}

/* Locked. */
static void take_from_slabs(void *data)
{
    struct handout *handout = data;
    struct context *context = handout->request->context;
    struct source *source = handout->request->kind == KIND_DEVICE
                                ? &context->source
                                : context->pinned[handout->pinned_flags];
    struct range *range = source && !books.captures
                              ? pool_take(&source->pool, padded_size(handout->request), 0)
                              : NULL;
    if (range)
        count_range(handout, range);
}

RARE static uint64_t take_from_new_slab(const struct request *request, unsigned pinned_flags)
{
    int status;
    books_lock();
    struct source *source = books.captures ? NULL : source_for(request, pinned_flags);
    struct range *range = source ? allocate_range(source, padded_size(request), 0, &status) : NULL;
    if (range)
        return allocate_hand_out(range, request);
    books_unlock();
    return 0;
}

/* 0 leaves the call to the driver: to refuse, to find room that no slab fits in, or to say what an
 * allocation does to an open capture. */
static uint64_t take_from_pool(const struct request *request, unsigned pinned_flags)
{
    if (options.mode != MODE_POOL || request->size - 1 >= POOL_LARGEST_REQUEST ||
        pinned_flags >= PINNED_FLAG_SETS || request->context->is_green || coverage_gap() ||
        driver_check_context() != CUDA_SUCCESS)
        return 0;
    struct handout handout = {.request = request, .pinned_flags = pinned_flags};
    books_run(take_from_slabs, &handout);
    return handout.address ? ready(&handout) : take_from_new_slab(request, pinned_flags);
}

/* ---- Policies ---- */

static ALWAYS_INLINE CUresult allocate(struct call *call, struct request *request, bool may_pool,
                                       unsigned pinned_flags)
{
    uint64_t *result = (uint64_t *)call->args[0];
    this_thread.passes++;
    struct context *context = context_current();
    if (!result || !request->size)
        return call_retrying(call);
    if (!context)
        return allocate_uncounted(call);
    request->context = context;
    request->device = context->device;
    if (!allocate_begin(request)) {
        if (!(request->flags & BLOCK_REGISTERED))
            *result = 0;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    uint64_t address = may_pool ? take_from_pool(request, pinned_flags) : 0;
    if (address) {
        *result = address;
        return CUDA_SUCCESS;
    }
    request->context = context_owner(context);
    return allocate_by_driver(call, request, KEY_ADDRESS);
}

FLAT CUresult allocate_device(struct call *call)
{
    return allocate(call, &(struct request){.kind = KIND_DEVICE, .size = call->args[1]}, true, 0);
}

CUresult allocate_pitched(struct call *call)
{
    size_t *pitch = (size_t *)call->args[1], width = call->args[2], height = call->args[3];
    unsigned element = (unsigned)call->args[4];
    struct request request = {.kind = KIND_DEVICE};
    if (!pitch || (element != 4 && element != 8 && element != 16) || width > POOL_LARGEST_REQUEST ||
        __builtin_mul_overflow(round_up(width, PITCH_ALIGNMENT), height, &request.size))
        request.size = 0;
    size_t before = request.size ? *pitch : 0;
    if (request.size)
        *pitch = round_up(width, PITCH_ALIGNMENT);
    CUresult result = allocate(call, &request, width <= WIDEST_POOLED_ROW, 0);
    if (result != CUDA_SUCCESS && request.size && *pitch == round_up(width, PITCH_ALIGNMENT))
        *pitch = before;
    return result;
}

CUresult allocate_pinned(struct call *call)
{
    /* cuMemAllocHost has no flags, and its third word is zero. */
    return allocate(call, &(struct request){.kind = KIND_PINNED, .size = call->args[1]}, true,
                    (unsigned)call->args[2]);
}

CUresult allocate_managed(struct call *call)
{
    return allocate(call, &(struct request){.kind = KIND_MANAGED, .size = call->args[1]}, false, 0);
}

CUresult allocate_registered(struct call *call)
{
    struct request request = {
        .kind = KIND_PINNED, .size = call->args[1], .flags = BLOCK_REGISTERED};
    return allocate(call, &request, false, 0);
}

CUresult allocate_padded(struct call *call, uint32_t padding)
{
    CUstream stream = call_stream(call);
    struct context *context = context_of_stream(stream);
    if (!call->args[0] || !call->args[1])
        return call_retrying(call);
    atomic_store_explicit(&books.has_driver_pools, true, memory_order_relaxed);
    /* A graph owns what is allocated during capture, and frees it where we cannot see. */
    if (capture_includes(stream))
        return realigned_adopt(call, padding, call_retrying(call));
    if (!context)
        return realigned_adopt(call, padding, allocate_uncounted(call));
    struct request request = {.kind = KIND_ASYNC,
                              .device = context->device,
                              .size = call->args[1] - padding,
                              .padding = padding,
                              .stream = stream};
    if (call->hook->arity == 4)
        mempools_describe((CUmemoryPool)call->args[2], &request);
    return allocate_begin(&request) ? allocate_by_driver(call, &request, KEY_ADDRESS)
                                    : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult allocate_async(struct call *call)
{
    return allocate_padded(call, 0);
}
