/* Sticky kernel faults. A process does not recover from one, so each case is its own batch. */
#include "rig.h"

static void launch_fault(CUstream stream)
{
    MUST(cuLaunchKernel(kernels.fault, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
}

CASE(fault, calls_after_a_fault, ANY_FREE)
{
    struct row small = row_allocate(1000), large = row_allocate(3 * MIB);
    void *pinned = allocate_pinned(1000, 0), *more_pinned;
    MUST(cuMemFree(large.after));
    launch_fault(NULL);
    VERIFY(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS);

    CUdeviceptr block;
    size_t pitch, available, total;
    SHOW(cuMemAlloc(&block, 1000));
    SHOW(cuMemAlloc(&block, 3 * MIB));
    SHOW(cuMemAllocPitch(&block, &pitch, 100, 10, 4));
    SHOW(cuMemHostAlloc(&more_pinned, 1000, 0));
    SHOW(cuMemsetD8(small.block, 1, 1000));
    SHOW(cuMemsetD8(small.block, 1, 1001));
    SHOW(cuMemGetInfo(&available, &total));
    SHOW(cuMemFree(0));
    SHOW(cuMemFree(small.block + 512));
    SHOW(cuMemFree(large.after));
    SHOW(cuMemFree(small.block));
    SHOW(cuMemFree(large.block));
    SHOW(cuMemFreeAsync(small.after, NULL));
    SHOW(cuMemFreeHost(pinned));
}

CASE(fault_in_flight, free_reports_the_fault_it_waits_for, WAITING_FREE)
{
    struct row row = row_allocate(1000);
    launch_fault(pending_start(BRIEF).stream);
    SHOW(cuMemFree(row.block));
    CUdeviceptr block;
    SHOW(cuMemAlloc(&block, 1000));
}
