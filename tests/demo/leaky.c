/* A small solver with common faults: it allocates in its loop, it leaks, and its history only
 * grows. It uses the driver API, so that it builds without nvcc and runs on the simulator too. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

static void check(CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    (void)fprintf(stderr, "CUDA error %d\n", result);
    exit(1);
}

static void solve_step(CUdeviceptr mesh)
{
    CUdeviceptr scratch;
    check(cuMemAlloc(&scratch, 24 * MIB));
    check(cuMemcpyDtoD(scratch, mesh, MIB));
    check(cuMemFree(scratch));
}

static void save_checkpoint(CUdeviceptr mesh)
{
    CUdeviceptr copy;
    check(cuMemAlloc(&copy, 8 * MIB)); /* never freed */
    check(cuMemcpyDtoD(copy, mesh, 8 * MIB));
}

int main(int argc, char **argv)
{
    CUcontext context;
    CUdeviceptr mesh, history[100];
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    if (argc > 1 && !strcmp(argv[1], "--probe"))
        return 0;
    check(cuMemAlloc(&mesh, 96 * MIB));
    for (int step = 1; step <= 1000; step++) {
        solve_step(mesh);
        if (step % 300 == 0)
            save_checkpoint(mesh);
        if (step % 10 == 0)
            check(cuMemAlloc(&history[step / 10 - 1], 2 * MIB));
    }
    for (int i = 0; i < 100; i++)
        check(cuMemFree(history[i]));
    check(cuMemFree(mesh));
    return 0;
}
