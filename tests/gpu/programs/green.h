// Runs part of a scenario in a green context, which ends with that part.
#ifndef TESTS_GPU_GREEN_H
#define TESTS_GPU_GREEN_H

#include "scenario.h"

#include <cuda.h>
#include <cuda_runtime.h>

template <typename Work> void in_green_context(Work work)
{
    CUdevResource resource;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUcontext context;
    CHECK(cudaSetDevice(0));
    if (cuDeviceGetDevResource(0, &resource, CU_DEV_RESOURCE_TYPE_SM) ||
        cuDevResourceGenerateDesc(&description, &resource, 1) ||
        cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM))
        skip("the driver made no green context");
    CHECK(cuCtxFromGreenCtx(&context, green));
    CHECK(cuCtxPushCurrent(context));
    work();
    CHECK(cuCtxPopCurrent(nullptr));
    CHECK(cuGreenCtxDestroy(green));
}

#endif
