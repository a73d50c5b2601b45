/* The real driver, bound at run time. Read-only once session_prepare has returned true. */
#pragma once

#include "interpose/driver/call.h"

struct CUgreenCtx_st; /* not in headers before CUDA 12.4 */

/* The calls that the library makes for itself. */
// clang-format off
#define DRIVER_CALLS(CALL) \
    CALL(cuInit, (unsigned)) \
    CALL(cuDeviceTotalMem_v2, (size_t *, CUdevice)) \
    CALL(cuDeviceGetUuid_v2, (CUuuid *, CUdevice)) \
    CALL(cuDeviceGetPCIBusId, (char *, int, CUdevice)) \
    CALL(cuDeviceGetDefaultMemPool, (CUmemoryPool *, CUdevice)) \
    CALL(cuDeviceGetGraphMemAttribute, (CUdevice, CUgraphMem_attribute, void *)) \
    CALL(cuCtxGetLimit, (size_t *, CUlimit)) \
    CALL(cuMemGetInfo_v2, (size_t *, size_t *)) \
    CALL(cuDevicePrimaryCtxGetState, (CUdevice, unsigned *, int *)) \
    CALL(cuCtxFromGreenCtx, (CUcontext *, struct CUgreenCtx_st *)) \
    CALL(cuCtxGetCurrent, (CUcontext *)) \
    CALL(cuCtxGetId, (CUcontext, unsigned long long *)) \
    CALL(cuCtxSetCurrent, (CUcontext)) \
    CALL(cuCtxPushCurrent_v2, (CUcontext)) \
    CALL(cuCtxPopCurrent_v2, (CUcontext *)) \
    CALL(cuCtxGetFlags, (unsigned *)) \
    CALL(cuCtxGetDevice, (CUdevice *)) \
    CALL(cuCtxGetStreamPriorityRange, (int *, int *)) \
    CALL(cuCtxSynchronize, (void)) \
    CALL(cuCtxSynchronize_v2, (CUcontext)) \
    CALL(cuCtxRecordEvent, (CUcontext, CUevent)) \
    CALL(cuCtxWaitEvent, (CUcontext, CUevent)) \
    CALL(cuEventCreate, (CUevent *, unsigned)) \
    CALL(cuEventDestroy_v2, (CUevent)) \
    CALL(cuEventRecord, (CUevent, CUstream)) \
    CALL(cuEventQuery, (CUevent)) \
    CALL(cuEventSynchronize, (CUevent)) \
    CALL(cuStreamCreate, (CUstream *, unsigned)) \
    CALL(cuStreamDestroy_v2, (CUstream)) \
    CALL(cuStreamGetCtx, (CUstream, CUcontext *)) \
    CALL(cuStreamWaitEvent, (CUstream, CUevent, unsigned)) \
    CALL(cuStreamQuery, (CUstream)) \
    CALL(cuMemPoolSetAttribute, (CUmemoryPool, CUmemPool_attribute, void *)) \
    CALL(cuMemPoolTrimTo, (CUmemoryPool, size_t)) \
    CALL(cuStreamSynchronize, (CUstream)) \
    CALL(cuStreamIsCapturing, (CUstream, CUstreamCaptureStatus *)) \
    CALL(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)) \
    CALL(cuGraphCreate, (CUgraph *, unsigned)) \
    CALL(cuGraphDestroy, (CUgraph)) \
    CALL(cuPointerGetAttribute, (void *, CUpointer_attribute, CUdeviceptr)) \
    CALL(cuMemPoolGetAttribute, (CUmemoryPool, CUmemPool_attribute, void *)) \
    CALL(cuMemsetD8Async, (CUdeviceptr, unsigned char, size_t, CUstream))
// clang-format on

struct driver {
    void *own[HOOK_COUNT];    /* the driver's function, or NULL if it has none */
    void *next[HOOK_COUNT];   /* the same, or that of an interposer preloaded after us */
    void *direct[HOOK_COUNT]; /* own where that is next too, else NULL */
    /* Never NULL: what the driver lacks gives CUDA_ERROR_NOT_FOUND. */
#define DECLARE_CALL(name, parameters) CUresult(*name) parameters; // NOLINT
    DRIVER_CALLS(DECLARE_CALL)
};

extern struct driver driver;

/* Fills bound, if the process has loaded the driver or may_load. found is what the program's
 * dlsym of a driver function gave, or NULL. It uses the dynamic loader. */
bool driver_bind(struct driver *bound, const void *found, bool may_load);

/* Makes the call: as it stands, past any other interposer, or with another first argument. */
CUresult driver_call(struct call *call);
CUresult driver_call_own(struct call *call);
CUresult driver_call_at(struct call *call, uint64_t address);

/* 0 if the context has gone, or the driver is too old to say. */
static inline unsigned long long driver_context_id(CUcontext handle)
{
    unsigned long long id;
    return driver.cuCtxGetId(handle, &id) == CUDA_SUCCESS ? id : 0;
}

/* The current context's sticky fault, or why there is no usable context. The driver's allocation
 * calls return these, and this is the cheapest call that does too. */
static inline CUresult driver_check_context(void)
{
    int least, greatest;
    CUresult result = driver.cuCtxGetStreamPriorityRange(&least, &greatest);
    return result == CUDA_ERROR_NOT_FOUND ? CUDA_SUCCESS : result;
}

/* Makes context current if it is not. Pass the result to driver_leave. */
static inline CUresult driver_enter(CUcontext context, bool *pushed)
{
    CUcontext current;
    CUresult result = driver.cuCtxGetCurrent(&current);
    *pushed = false;
    if (result == CUDA_SUCCESS && current != context) {
        result = driver.cuCtxPushCurrent_v2(context);
        *pushed = result == CUDA_SUCCESS;
    }
    return result;
}

static inline void driver_leave(bool pushed)
{
    CUcontext context;
    if (pushed)
        driver.cuCtxPopCurrent_v2(&context);
}

/* Between these two, the library's own calls cannot invalidate the program's stream captures. */
int driver_relax(void);
void driver_restore(int mode);

/* One real allocation or free, of pinned memory or of device memory. */
CUresult driver_allocate(bool pinned, unsigned flags, uint64_t size, uint64_t *address);
CUresult driver_free(bool pinned, uint64_t address);
