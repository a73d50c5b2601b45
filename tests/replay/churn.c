/* Seeded allocations and frees for the library to trace. It carries on when memory is out, leaves
 * its last blocks live, and prints how many allocations failed. */
#include "tests/unit/random.h"

#include <cuda.h>
#include <stdio.h>

enum { SLOTS = 48, STEPS = 3000 };

int main(void)
{
    CUcontext context;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        return 1;
    struct random random = {1};
    CUdeviceptr blocks[SLOTS] = {0};
    unsigned failures = 0;
    for (int step = 0; step < STEPS; step++) {
        CUdeviceptr *block = &blocks[random_below(&random, SLOTS)];
        if (*block && cuMemFree(*block))
            return 1;
        CUresult result = cuMemAlloc(block, random_size(&random, 8, 26));
        if (result == CUDA_ERROR_OUT_OF_MEMORY) {
            *block = 0;
            failures++;
        } else if (result) {
            return 1;
        }
    }
    printf("%u\n", failures);
    return 0;
}
