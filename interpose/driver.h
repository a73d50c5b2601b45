/* The real driver, bound at run time. Read-only once session_prepare has returned true. */
#ifndef INTERPOSE_DRIVER_H
#define INTERPOSE_DRIVER_H

#include "interpose/call.h"

struct CUgreenCtx_st; /* not in headers before CUDA 12.4 */

/* The calls that the library makes for itself. */
// clang-format off
#define DRIVER_CALLS(CALL) \
    CALL(init, "cuInit", (unsigned)) \
    CALL(get_capacity, "cuDeviceTotalMem_v2", (size_t *, CUdevice)) \
    CALL(get_free, "cuMemGetInfo_v2", (size_t *, size_t *)) \
    CALL(get_primary_state, "cuDevicePrimaryCtxGetState", (CUdevice, unsigned *, int *)) \
    CALL(get_green_context, "cuCtxFromGreenCtx", (CUcontext *, struct CUgreenCtx_st *)) \
    CALL(get_current, "cuCtxGetCurrent", (CUcontext *)) \
    CALL(get_context_id, "cuCtxGetId", (CUcontext, unsigned long long *)) \
    CALL(set_current, "cuCtxSetCurrent", (CUcontext)) \
    CALL(push_current, "cuCtxPushCurrent_v2", (CUcontext)) \
    CALL(pop_current, "cuCtxPopCurrent_v2", (CUcontext *)) \
    CALL(get_context_flags, "cuCtxGetFlags", (unsigned *)) \
    CALL(get_device, "cuCtxGetDevice", (CUdevice *)) \
    CALL(get_priorities, "cuCtxGetStreamPriorityRange", (int *, int *)) \
    CALL(synchronize, "cuCtxSynchronize", (void)) \
    CALL(synchronize_given, "cuCtxSynchronize_v2", (CUcontext)) \
    CALL(record_context, "cuCtxRecordEvent", (CUcontext, CUevent)) \
    CALL(wait_in_context, "cuCtxWaitEvent", (CUcontext, CUevent)) \
    CALL(create_event, "cuEventCreate", (CUevent *, unsigned)) \
    CALL(destroy_event, "cuEventDestroy_v2", (CUevent)) \
    CALL(record_event, "cuEventRecord", (CUevent, CUstream)) \
    CALL(query_event, "cuEventQuery", (CUevent)) \
    CALL(synchronize_event, "cuEventSynchronize", (CUevent)) \
    CALL(create_stream, "cuStreamCreate", (CUstream *, unsigned)) \
    CALL(destroy_stream, "cuStreamDestroy_v2", (CUstream)) \
    CALL(get_stream_context, "cuStreamGetCtx", (CUstream, CUcontext *)) \
    CALL(wait_in_stream, "cuStreamWaitEvent", (CUstream, CUevent, unsigned)) \
    CALL(synchronize_stream, "cuStreamSynchronize", (CUstream)) \
    CALL(is_capturing, "cuStreamIsCapturing", (CUstream, CUstreamCaptureStatus *)) \
    CALL(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", (CUstreamCaptureMode *)) \
    CALL(create_graph, "cuGraphCreate", (CUgraph *, unsigned)) \
    CALL(destroy_graph, "cuGraphDestroy", (CUgraph)) \
    CALL(get_attribute, "cuPointerGetAttribute", (void *, CUpointer_attribute, CUdeviceptr)) \
    CALL(get_pool_attribute, "cuMemPoolGetAttribute", (CUmemoryPool, CUmemPool_attribute, void *)) \
    CALL(set_bytes, "cuMemsetD8Async", (CUdeviceptr, unsigned char, size_t, CUstream))
// clang-format on

struct driver {
    void *own[HOOK_COUNT];    /* the driver's function, or NULL if it has none */
    void *next[HOOK_COUNT];   /* the same, or that of an interposer preloaded after us */
    void *direct[HOOK_COUNT]; /* own where that is next too, else NULL */
    /* Never NULL: what the driver lacks gives CUDA_ERROR_NOT_FOUND. */
#define DECLARE_CALL(field, symbol, parameters) CUresult(*field) parameters; // NOLINT
    DRIVER_CALLS(DECLARE_CALL)
};

extern struct driver driver;

/* Fills bound, if the process has loaded the driver or may_load. found is what the program's
 * dlsym of a driver function gave, or NULL. It uses the dynamic loader. */
bool driver_bind(struct driver *bound, const void *found, bool may_load);

/* The current context's sticky fault, or why there is no usable context. The driver's allocation
 * calls return these, and this is the cheapest call that does too. */
static inline CUresult driver_check_context(void)
{
    int least, greatest;
    CUresult result = driver.get_priorities(&least, &greatest);
    return result == CUDA_ERROR_NOT_FOUND ? CUDA_SUCCESS : result;
}

/* Makes context current if it is not. Pass the result to driver_leave. */
static inline CUresult driver_enter(CUcontext context, bool *pushed)
{
    CUcontext current;
    CUresult result = driver.get_current(&current);
    *pushed = false;
    if (result == CUDA_SUCCESS && current != context) {
        result = driver.push_current(context);
        *pushed = result == CUDA_SUCCESS;
    }
    return result;
}

static inline void driver_leave(bool pushed)
{
    CUcontext context;
    if (pushed)
        driver.pop_current(&context);
}

/* Between these two, the library's own calls cannot invalidate the program's stream captures. */
int driver_relax(void);
void driver_restore(int mode);

/* One real allocation or free, of pinned memory or of device memory. */
CUresult driver_allocate(bool pinned, unsigned flags, uint64_t size, uint64_t *address);
CUresult driver_free(bool pinned, uint64_t address);

#endif
