/* Leaks, peaks and mistakes at known lines. The tests find a line by the comment on it. */
#include "device.h"

#include <stdio.h>

static NOINLINE void load_mesh(size_t size)
{
    CUdeviceptr block;
    MUST(cuMemAlloc(&block, size)); /* mesh */
}

static inline __attribute__((always_inline)) void inlined_helper(void)
{
    CUdeviceptr block;
    MUST(cuMemAlloc(&block, 5 * MIB + 1)); /* inlined allocation */
}

SCENARIO(leaks)
{
    use_gpu(0);
    for (size_t i = 0; i < 3; i++)
        load_mesh(1000 + i); /* in a loop */
    load_mesh(77);           /* once */
    inlined_helper();        /* inlined call */
    MUST(cuMemFree(allocate(9 * MIB)));
}

SCENARIO(peak)
{
    CUdeviceptr early, base, spike[2], late;
    use_gpu(0);
    MUST(cuMemAlloc(&early, 20 * MIB));
    MUST(cuMemFree(early));
    MUST(cuMemAlloc(&base, 3 * MIB + 5)); /* base */
    for (size_t i = 0; i < COUNT(spike); i++)
        MUST(cuMemAlloc(&spike[i], 10 * MIB)); /* spike */
    for (size_t i = 0; i < COUNT(spike); i++)
        MUST(cuMemFree(spike[i]));
    /* One byte short of a new peak. */
    MUST(cuMemAlloc(&late, 20 * MIB - 1));
    MUST(cuMemFree(late));
    MUST(cuMemFree(base));
}

SCENARIO(churn)
{
    CUdeviceptr block;
    use_gpu(0);
    for (int i = 0; i < 500; i++) {
        MUST(cuMemAlloc(&block, 4 * KIB)); /* temporary */
        MUST(cuMemFree(block));
    }
}

SCENARIO(bad_frees)
{
    static char not_cuda[16];
    CUdeviceptr gone, live, pinned;
    use_gpu(0);
    MUST(cuMemAlloc(&live, 2000)); /* live block */
    MUST(cuMemAlloc(&gone, 1000)); /* doomed block */
    MUST(cuMemHostAlloc((void **)&pinned, 3000, 0));
    MUST(cuMemFree(gone));                            /* first free */
    EQUAL(cuMemFree(gone), CUDA_ERROR_INVALID_VALUE); /* second free */
    for (int i = 0; i < 4; i++)
        EQUAL(cuMemFree(live + 512), CUDA_ERROR_INVALID_VALUE);      /* interior free */
    EQUAL(cuMemFree((uintptr_t)not_cuda), CUDA_ERROR_INVALID_VALUE); /* unknown free */
    EQUAL(cuMemFree(pinned), CUDA_ERROR_INVALID_VALUE);              /* wrong kind */
    MUST(cuMemFree(live));
    MUST(cuMemFreeHost((void *)pinned));
}

SCENARIO(pitched)
{
    CUdeviceptr block;
    size_t pitch;
    use_gpu(0);
    MUST(cuMemAllocPitch(&block, &pitch, 1000, 30, 4));
    show("pitch", (long long)pitch);
}

/* The memory lives until its last handle and its last mapping have gone. The arguments say which
 * of those to drop. */
SCENARIO(vmm_lifetime)
{
    struct memory memory = {VMM, 4 * MIB, 0};
    CUdeviceptr range;
    use_gpu(0);
    MUST(memory_allocate(&memory));
    MUST(cuMemAddressReserve(&range, 2 * memory.size, 0, 0, 0));
    MUST(cuMemMap(range, memory.size, 0, memory.address, 0));
    MUST(cuMemMap(range + memory.size, memory.size, 0, memory.address, 0));
    for (int i = 0; arguments[i]; i++)
        if (argument_is(i, "release"))
            MUST(memory_free(&memory));
        else if (argument_is(i, "retain"))
            MUST(cuMemRetainAllocationHandle(&memory.address, (void *)range));
        else
            MUST(cuMemUnmap(range, argument_is(i, "unmap_both") ? 2 * memory.size : memory.size));
}

SCENARIO(buffered_output)
{
    use_gpu(0);
    allocate(KIB);
    printf("the program's last words\n");
}
