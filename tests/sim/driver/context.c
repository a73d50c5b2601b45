#include "context.h"

#include "../cudasim.h"
#include "call.h"
#include "capture.h"
#include "device.h"
#include "queue.h"
#include "stream.h"

/* Older forms that the driver still exports. */
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
CUresult cuCtxCreate_v2(CUcontext *, unsigned, CUdevice);
CUresult cuCtxCreate_v3(CUcontext *, CUexecAffinityParam *, int, unsigned, CUdevice);
CUresult cuCtxDestroy(CUcontext);
CUresult cuDevicePrimaryCtxRelease(CUdevice);
CUresult cuDevicePrimaryCtxReset(CUdevice);

enum { MAX_CONTEXTS = 64, MAX_DEPTH = 32, DEFAULT_STACK_LIMIT = 1024, RESIDENT_THREADS = 65536 };

static struct CUctx_st contexts[MAX_CONTEXTS]; /* the primary ones come first */
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

CUcontext sim_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static bool is_context(CUcontext context)
{
    return (uintptr_t)context - (uintptr_t)contexts < sizeof contexts;
}

static bool is_primary(CUcontext context)
{
    return context - contexts < SIM_MAX_DEVICES;
}

static uint64_t bit_of(CUcontext context)
{
    return (uint64_t)1 << (context - contexts);
}

CUresult sim_context_check(CUcontext context)
{
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

static CUresult start(CUcontext context, CUdevice device, unsigned flags, CUcontext root)
{
    static unsigned long long last_id;
    if (root == context)
        SIM_TRY(sim_device_charge(device, CUDASIM_CONTEXT_BYTES));
    *context = (struct CUctx_st){.alive = true,
                                 .device = device,
                                 .flags = flags,
                                 .id = ++last_id,
                                 .root = root,
                                 .retains = context->retains,
                                 .frees_waiting = context->frees_waiting,
                                 .stack_limit = DEFAULT_STACK_LIMIT};
    return CUDA_SUCCESS;
}

static void end(CUcontext context)
{
    sim_queue_wait(sim_mark_context(context));
    if (!context->alive)
        return;
    if (context->root == context)
        sim_device_refund(context->device, CUDASIM_CONTEXT_BYTES + context->stack_bytes +
                                               context->heap_bytes + context->stream_bytes);
    for (CUcontext other = contexts; other < contexts + MAX_CONTEXTS; other++) {
        other->visitors &= ~bit_of(context);
        if (other->alive && (other == context || other->root == context)) {
            other->alive = false;
            sim_object_delete_owned(other);
        }
    }
}

static CUcontext unused_record(void)
{
    for (CUcontext context = contexts + SIM_MAX_DEVICES; context < contexts + MAX_CONTEXTS;
         context++)
        if (!context->alive)
            return context;
    return NULL;
}

CUresult sim_context_wait_for_users(CUcontext context)
{
    context->frees_waiting++;
    sim_queue_wait(sim_mark_context(context));
    for (int i = 0; context->visitors && i < MAX_CONTEXTS; i++)
        if (context->visitors & bit_of(&contexts[i]))
            sim_queue_wait(sim_mark_context(&contexts[i]));
    context->frees_waiting--;
    sim_queue_notify();
    return context->fault;
}

CUresult sim_context_reserve_stack(CUcontext context, size_t bytes)
{
    CUcontext root = context->root;
    if (bytes > root->stack_bytes) {
        SIM_TRY(sim_device_charge(root->device, bytes - root->stack_bytes));
        root->stack_bytes = bytes;
        root->stack_limit = bytes / RESIDENT_THREADS;
    }
    return CUDA_SUCCESS;
}

/* ---- Primary contexts ---- */

static CUresult retain_primary(CUcontext *context, CUdevice device)
{
    SIM_TRY(sim_device_check(device));
    CUcontext primary = &contexts[device];
    if (!primary->alive)
        SIM_TRY(start(primary, device, 0, primary));
    primary->retains++;
    *context = primary;
    return CUDA_SUCCESS;
}

static CUresult release_primary(CUdevice device)
{
    SIM_TRY(sim_device_check(device));
    if (contexts[device].retains == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--contexts[device].retains == 0)
        end(&contexts[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(context);
    return retain_primary(context, device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    return release_primary(device);
}

/* The first form forgives a release too many. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    CUresult status = release_primary(device);
    return status == CUDA_ERROR_INVALID_CONTEXT ? CUDA_SUCCESS : status;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_device_check(device));
    end(&contexts[device]);
    return CUDA_SUCCESS;
}

/* The first form also drops every retain. */
CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_device_check(device));
    end(&contexts[device]);
    contexts[device].retains = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(flags && active);
    SIM_TRY(sim_device_check(device));
    *flags = contexts[device].flags;
    *active = contexts[device].alive;
    return CUDA_SUCCESS;
}

/* ---- Other contexts ---- */

CUresult sim_context_start_green(CUcontext *context, CUdevice device)
{
    CUcontext primary, green = unused_record();
    if (!green)
        return CUDA_ERROR_OUT_OF_MEMORY;
    SIM_TRY(retain_primary(&primary, device));
    *context = green;
    return start(green, device, 0, primary);
}

void sim_context_end_green(CUcontext context)
{
    CUdevice device = context->device;
    end(context);
    release_primary(device);
}

static CUresult create(CUcontext *result, unsigned flags, CUdevice device)
{
    SIM_REQUIRE(result);
    SIM_TRY(sim_device_check(device));
    CUcontext context = unused_record();
    if (!context || depth == MAX_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    SIM_TRY(start(context, device, flags, context));
    *result = stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    return create(context, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                        unsigned flags, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(affinities || count == 0);
    return create(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    (void)parameters;
    return create(context, flags, device);
}

static CUresult destroy(CUcontext context)
{
    SIM_REQUIRE(context);
    SIM_TRY(sim_context_check(context));
    if (is_primary(context) || context->root != context)
        return CUDA_ERROR_INVALID_CONTEXT;
    end(context);
    if (sim_current() == context)
        depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    return destroy(context);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    return destroy(context);
}

CUresult cuCtxAttach(CUcontext *context, unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(context && !flags);
    SIM_TRY(sim_context_check(sim_current()));
    *context = sim_current();
    (*context)->attachments++;
    return CUDA_SUCCESS;
}

CUresult cuCtxDetach(CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    if (!context || !context->attachments)
        return destroy(context);
    context->attachments--;
    return CUDA_SUCCESS;
}

/* ---- The current context ---- */

CUresult cuCtxGetCurrent(CUcontext *context)
{
    SIM_ENTER(SIM_UNLOCKED);
    SIM_REQUIRE(context);
    *context = sim_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    SIM_ENTER(SIM_UNLOCKED);
    if (context && !is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth)
        depth--;
    if (context)
        stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    SIM_ENTER(SIM_UNLOCKED);
    SIM_REQUIRE(context);
    if (!is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == MAX_DEPTH)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    SIM_ENTER(SIM_UNLOCKED);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = sim_current();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    SIM_ENTER(SIM_CONTEXT);
    SIM_REQUIRE(device);
    *device = sim_current()->device;
    return CUDA_SUCCESS;
}

static CUresult or_current(CUcontext *context)
{
    if (!*context)
        *context = sim_current();
    return sim_context_check(*context);
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(device);
    SIM_TRY(or_current(&context));
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    SIM_ENTER(SIM_CONTEXT);
    SIM_REQUIRE(flags);
    *flags = sim_current()->flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(id);
    SIM_TRY(or_current(&context));
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    SIM_ENTER(SIM_HEALTHY);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(value);
    if (limit != CU_LIMIT_STACK_SIZE)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    *value = sim_current()->stack_limit;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
    SIM_ENTER(SIM_HEALTHY);
    if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) {
        sim_current()->root->heap_limit = value;
        return CUDA_SUCCESS;
    }
    if (limit != CU_LIMIT_STACK_SIZE)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    SIM_REQUIRE(value <= (size_t)512 << 10);
    SIM_TRY(sim_context_reserve_stack(sim_current(), value * RESIDENT_THREADS));
    sim_current()->stack_limit = value;
    return CUDA_SUCCESS;
}

static CUresult synchronize(CUcontext context)
{
    SIM_TRY(or_current(&context));
    SIM_TRY(sim_capture_check_context(context));
    sim_queue_wait(sim_mark_context(context));
    return context->root->fault;
}

CUresult cuCtxSynchronize(void)
{
    SIM_ENTER(SIM_DRIVER);
    return synchronize(NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    return synchronize(context);
}

/* ---- Peers ---- */

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(flags == 0);
    SIM_TRY(sim_context_check(peer));
    if (peer->device == sim_current()->device)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (peer->visitors & bit_of(sim_current()))
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    peer->visitors |= bit_of(sim_current());
    return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(sim_context_check(peer));
    if (!(peer->visitors & bit_of(sim_current())))
        return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    sim_queue_wait(sim_mark_context(sim_current()));
    peer->visitors &= ~bit_of(sim_current());
    return CUDA_SUCCESS;
}
