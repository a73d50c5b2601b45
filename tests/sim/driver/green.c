/* Green contexts: streams of their own on the primary context's memory. Multiprocessors are not
 * modelled, so a resource description is only a token. */
#include "call.h"
#include "context.h"
#include "device.h"
#include "stream.h"

static char description;

static CUresult check_green(CUcontext context)
{
    SIM_TRY(sim_context_check(context));
    return context->root == context ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *resource, CUdevResourceType type)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(resource && type == CU_DEV_RESOURCE_TYPE_SM);
    SIM_TRY(sim_device_check(device));
    *resource = (CUdevResource){.type = type, .sm.smCount = SIM_MULTIPROCESSORS};
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *result, CUdevResource *resources,
                                   unsigned count)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(result && resources && count);
    *result = (CUdevResourceDesc)&description;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc resources, CUdevice device,
                          unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(green && resources == (CUdevResourceDesc)&description);
    SIM_REQUIRE(flags == CU_GREEN_CTX_DEFAULT_STREAM);
    CUcontext context;
    SIM_TRY(sim_context_start_green(&context, device));
    *green = (CUgreenCtx)context;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(check_green((CUcontext)green));
    sim_context_end_green((CUcontext)green);
    return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(context);
    SIM_TRY(check_green((CUcontext)green));
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx green, unsigned flags, int priority)
{
    SIM_ENTER(SIM_DRIVER);
    (void)priority;
    SIM_REQUIRE(stream && flags == CU_STREAM_NON_BLOCKING);
    SIM_TRY(check_green((CUcontext)green));
    return sim_stream_new(stream, (CUcontext)green, SIM_NON_BLOCKING);
}
