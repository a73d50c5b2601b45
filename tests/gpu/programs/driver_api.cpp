// A program linked with -lcuda that never touches the runtime.
#include "scenario.h"

#include <cuda.h>

static void fill_rounds_and_leak()
{
    CUdevice device;
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    for (unsigned round = 0; round < 20; round++) {
        CUdeviceptr block;
        unsigned last;
        CHECK(cuMemAlloc(&block, 4 * MiB));
        CHECK(cuMemsetD32(block, round, 4 * MiB / sizeof last));
        CHECK(cuMemcpyDtoH(&last, block + 4 * MiB - sizeof last, sizeof last));
        CHECK(cuMemFree(block));
        printf("round %u: %u\n", round, last);
    }
    CUdeviceptr forgotten;
    CHECK(cuMemAlloc(&forgotten, 70001)); // @forgotten
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv, {{"leak", fill_rounds_and_leak}});
}
