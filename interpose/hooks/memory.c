/* Allocation and free by address. */
#include "interpose/alloc/aligned.h"
#include "interpose/alloc/alloc.h"
#include "interpose/alloc/capture.h"
#include "interpose/alloc/context.h"
#include "interpose/alloc/free.h"
#include "interpose/alloc/view.h"
#include "interpose/alloc/warm_pool.h"
#include "interpose/base/options.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/object.h"
#include "interpose/state/driver_pools.h"

/* The driver's, on every GPU that CUDA 11.8 and later support. */
enum { PITCH_ALIGNMENT = 512, WIDEST_POOLED_ROW = 1 << 30 };

static void correct_pitch(const struct call *call, uint64_t address, struct request *request)
{
    (void)address;
    request->size = *(size_t *)call->args[1] * call->args[3];
}

static void correct_device(const struct call *call, uint64_t address, struct request *request)
{
    int device;
    if (request->kind == KIND_ASYNC && call->hook->arity == 4 &&
        !driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address) &&
        device_prepare(device))
        request->device = device;
}

static ALWAYS_INLINE CUresult allocate(struct call *call, struct request *request, bool may_pool,
                                       unsigned pinned_flags)
{
    uint64_t first = call->args[0];
    uint64_t *result = request->flags & BLOCK_REGISTERED ? &first : (uint64_t *)call->args[0];
    this_thread.hook_entries++;
    struct context *context = context_current();
    if (!first || !request->size)
        return call_retrying(call);
    if (!context)
        return alloc_uncounted(call);
    request->context = context;
    request->device = context->device;
    if (!alloc_begin(request)) {
        *result = 0;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    uint64_t address = may_pool ? alloc_from_pool(request, pinned_flags) : 0;
    if (address) {
        *result = address;
        return CUDA_SUCCESS;
    }
    request->context = context_owner(context);
    return alloc_by_driver(
        call, request,
        (struct answer){result, KEY_ADDRESS,
                        call->hook->id == HOOK_MemAllocPitch_v2 ? correct_pitch : NULL});
}

FLATTEN CUresult hook_alloc(struct call *call)
{
    return allocate(call, &(struct request){.kind = KIND_DEVICE, .size = call->args[1]}, true, 0);
}

CUresult hook_alloc_pitched(struct call *call)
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

CUresult hook_alloc_pinned(struct call *call)
{
    /* cuMemAllocHost has no flags, and its third word is zero. */
    return allocate(call, &(struct request){.kind = KIND_PINNED, .size = call->args[1]}, true,
                    (unsigned)call->args[2]);
}

CUresult hook_alloc_managed(struct call *call)
{
    return allocate(call, &(struct request){.kind = KIND_MANAGED, .size = call->args[1]}, false, 0);
}

CUresult hook_register(struct call *call)
{
    struct request request = {
        .kind = KIND_PINNED, .size = call->args[1], .flags = BLOCK_REGISTERED};
    return allocate(call, &request, false, 0);
}

/* Sets the kind and device of a request to those of the pool, where they are known. */
static void describe_pool(CUmemoryPool pool, struct request *request)
{
    state_lock();
    const struct driver_pool *record = driver_pool_find(pool);
    int device = record ? record->device : -1;
    if (record)
        request->kind = record->kind;
    state_unlock();
    if (device >= 0 && device != request->device && device_prepare(device))
        request->device = device;
}

static void note_default_pool(int device)
{
    CUmemoryPool pool;
    if (state.devices[device].has_default_pool ||
        atomic_exchange(&state.devices[device].has_default_pool, true))
        return;
    int mode = driver_relax();
    if (driver.cuDeviceGetDefaultMemPool(&pool, device) == CUDA_SUCCESS) {
        driver_pool_note(pool, KIND_ASYNC, device);
        warm_pool_start(device, pool);
    }
    driver_restore(mode);
}

CUresult hook_alloc_padded(struct call *call, uint32_t padding)
{
    uint64_t *result = (uint64_t *)call->args[0], size = call->args[1];
    CUstream stream = call_stream(call);
    struct context *context = context_of_stream(stream);
    if (!result || !size)
        return call_retrying(call);
    atomic_store_explicit(&state.has_driver_pools, true, memory_order_relaxed);
    if (capture_includes(stream)) {
        CUresult status = aligned_adopt(result, stream, padding, call_retrying(call));
        if (status == CUDA_SUCCESS && context)
            graph_memory_add(*result, size, context->device);
        return status;
    }
    if (!context)
        return aligned_adopt(result, stream, padding, alloc_uncounted(call));
    struct request request = {.kind = KIND_ASYNC,
                              .device = context->device,
                              .size = size - padding,
                              .padding = padding,
                              .stream = stream};
    if (call->hook->arity == 4)
        describe_pool((CUmemoryPool)call->args[2], &request);
    else
        note_default_pool(request.device);
    return alloc_begin(&request)
               ? alloc_by_driver(call, &request,
                                 (struct answer){result, KEY_ADDRESS, correct_device})
               : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult hook_alloc_async(struct call *call)
{
    return hook_alloc_padded(call, 0);
}

FLATTEN CUresult hook_free(struct call *call)
{
    return free_block(call, call->args[0], FREE_DEVICE);
}

CUresult hook_free_pinned(struct call *call)
{
    return free_block(call, call->args[0], FREE_PINNED);
}

CUresult hook_unregister(struct call *call)
{
    return free_block(call, call->args[0], FREE_REGISTERED);
}

CUresult hook_free_async(struct call *call)
{
    if (state.has_synchronized && state.has_driver_pools)
        state.has_synchronized = false;
    return free_async(call, call->args[0]);
}

CUresult hook_get_info(struct call *call)
{
    CUresult result = driver_call(call);
    struct context *context = result == CUDA_SUCCESS ? context_current() : NULL;
    if (!context)
        return result;
    size_t *free_bytes = (size_t *)call->args[0], *total_bytes = (size_t *)call->args[1];
    struct memory_view view =
        view_of_device(context->device, (struct memory_view){free_bytes ? *free_bytes : 0,
                                                             total_bytes ? *total_bytes : 0});
    if (free_bytes)
        *free_bytes = view.free;
    if (total_bytes)
        *total_bytes = view.total;
    return result;
}

/* The runtime's device properties come from here too. */
CUresult hook_total_memory(struct call *call)
{
    CUresult result = driver_call(call);
    size_t *bytes = (size_t *)call->args[0];
    if (result == CUDA_SUCCESS && options_lower_limit(*bytes) < *bytes)
        *bytes = options_lower_limit(*bytes);
    return result;
}
