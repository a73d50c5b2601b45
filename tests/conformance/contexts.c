/* Threads without a context, several contexts and devices, and the ends of contexts. */
#include "rig.h"

static bool works(size_t size)
{
    CUdeviceptr block = allocate(size);
    MUST(cuMemsetD32(block, 3, size / 4));
    bool intact = holds_only(block, size, 3);
    MUST(cuMemFree(block));
    return intact;
}

static bool pinned_works(void)
{
    void *block = allocate_pinned(4096, 0);
    MUST(cuMemsetD32((uintptr_t)block, 3, 1024));
    bool intact = holds_only((uintptr_t)block, 4096, 3);
    MUST(cuMemFreeHost(block));
    return intact;
}

static CUcontext current(void)
{
    CUcontext context;
    MUST(cuCtxGetCurrent(&context));
    return context;
}

struct belongings {
    struct row row;
    void *pinned;
};

/* Leaves a pool with live blocks and idle slabs of each sort. */
static struct belongings settle_in(void)
{
    MUST(cuMemFreeHost(allocate_pinned(3 * MIB, 0)));
    MUST(cuMemFree(allocate(40 * MIB)));
    MUST(cuMemFree(allocate(1000)));
    return (struct belongings){row_allocate(3 * MIB), allocate_pinned(1000, 0)};
}

/* Must come before any new allocation, which might get the same addresses. */
static void observe_gone(struct belongings belongings)
{
    unsigned long long id;
    SHOW(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, belongings.row.block));
    SHOW(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (uintptr_t)belongings.pinned));
}

static void verify_all_sizes_work(void)
{
    VERIFY(works(1000) && works(3 * MIB) && works(40 * MIB) && pinned_works());
}

static void call_without_context(void *argument)
{
    const struct belongings *belongings = argument;
    CUdeviceptr made, block = belongings->row.block;
    void *pinned;
    size_t size, total;
    SHOW(cuMemAlloc(&made, 1000));
    SHOW(cuMemAllocPitch(&made, &size, 100, 10, 4));
    SHOW(cuMemHostAlloc(&pinned, 1000, 0));
    SHOW(cuMemGetInfo(&size, &total));
    SHOW(cuMemsetD8(block, 1, 4 * MIB));
    SHOW(cuMemGetAddressRange(&made, &size, block));
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, block));
    SHOW(cuMemFree(block + 512));
    SHOW(cuMemFree(block));
    SHOW(cuMemFree(block));
    SHOW(cuMemFreeHost(belongings->pinned));
    VERIFY(current() == NULL);
}

CASE(contexts, thread_without_context, ANY_FREE)
{
    struct belongings belongings = settle_in();
    on_new_thread(call_without_context, &belongings);
    observe_gone(belongings);
    row_free_neighbours(belongings.row);
}

static void free_block(void *block)
{
    MUST(cuMemFree(*(CUdeviceptr *)block));
}

CASE(contexts, free_without_context_waits, WAITING_FREE)
{
    struct row row = row_allocate(1000);
    struct pending pending = pending_start(BRIEF);
    on_new_thread(free_block, &row.block);
    VERIFY(pending_is_done(pending));
    pending_end(pending);
    row_free_neighbours(row);
}

/* Frees a block of the primary context from another, while a kernel still writes it. */
static void free_from(CUcontext other)
{
    MUST(cuCtxSetCurrent(primary));
    struct row row = row_allocate(3 * MIB);
    CUstream stream = new_stream();
    launch_fill(row.block, row.size, 1, BRIEFLY_NS, stream);
    MUST(cuCtxSetCurrent(other));
    SHOW(cuMemFree(row.block));
    VERIFY(current() == other);
    MUST(cuCtxSetCurrent(primary));
    row.block = allocate(row.size);
    MUST(cuMemsetD32(row.block, 2, row.size / 4));
    VERIFY(holds_only(row.block, row.size, 2));
    MUST(cuStreamDestroy(stream));
    row_free(row);
}

CASE(contexts, second_context, ANY_FREE)
{
    struct belongings kept = settle_in();
    CUcontext second;
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    struct belongings lost = settle_in();
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, lost.row.block) == (uintptr_t)second);
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, (uintptr_t)lost.pinned) ==
         (uintptr_t)second);
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, kept.row.block) == (uintptr_t)primary);
    free_from(second);
    MUST(cuCtxSetCurrent(second));
    MUST(cuCtxDestroy(second));
    VERIFY(current() == primary);
    observe_gone(lost);
    SHOW(cuMemFree(lost.row.block));
    SHOW(cuMemFreeHost(lost.pinned));

    /* This one is likely to get the handle of the one destroyed. */
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    verify_all_sizes_work();
    MUST(cuCtxDestroy(second));
    verify_all_sizes_work();
    row_free(kept.row);
    MUST(cuMemFreeHost(kept.pinned));
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

CASE(contexts, last_detach_ends_a_context, ANY_FREE)
{
    CUcontext second;
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    struct belongings lost = settle_in();
    MUST(cuCtxAttach(&second, 0));
    MUST(cuCtxDetach(second));
    VERIFY(is_live(lost.row.block));
    MUST(cuCtxDetach(second));
    MUST(cuCtxSetCurrent(primary));
    observe_gone(lost);
    MUST(cuCtxCreate(&second, NULL, 0, 0));
    verify_all_sizes_work();
    MUST(cuCtxDestroy(second));
}

CASE(contexts, free_waits_across_green_contexts, WAITING_FREE)
{
    CUgreenCtx green;
    CUcontext context;
    if (!create_green(&green))
        return;
    MUST(cuCtxFromGreenCtx(&context, green));
    struct row row = row_allocate(3 * MIB);
    MUST(cuCtxSetCurrent(context));
    CUdeviceptr green_block = allocate(1000);
    CUfunction slow_fill = load_kernels().slow_fill;
    struct pending pending = pending_start_on(new_stream(), slow_fill, BRIEF);
    MUST(cuCtxSetCurrent(primary));
    MUST(cuMemFree(row.block));
    observe("a free in the primary context waits for the green one: %d", pending_is_done(pending));
    pending_end(pending);

    pending = pending_start(BRIEF);
    MUST(cuCtxSetCurrent(context));
    MUST(cuMemFree(green_block));
    observe("a free in the green context waits for the primary one: %d", pending_is_done(pending));
    MUST(cuCtxSetCurrent(primary));
    pending_end(pending);
    MUST(cuGreenCtxDestroy(green));
    row_free_neighbours(row);
}

static void observe_blocks_that_outlive(CUgreenCtx green)
{
    CUcontext context = enter_green(green);
    struct row row = row_allocate(1000);
    free_from(context);
    MUST(cuGreenCtxDestroy(green));
    SHOW(is_live(row.block));
    SHOW(cuMemFree(row.before));
    SHOW(cuMemFree(row.block));
    SHOW(cuMemFree(row.after));
    verify_all_sizes_work();
}

CASE(contexts, green_context_ends, ANY_FREE)
{
    CUgreenCtx green;
    if (create_green(&green))
        observe_blocks_that_outlive(green);
}

/* In a process of its own, where no earlier green context can have had the same handle. */
CASE(green, green_context_is_first_used_through_a_stream, ANY_FREE)
{
    CUgreenCtx green;
    CUstream stream;
    CUdeviceptr block;
    if (!create_green(&green))
        return;
    MUST(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    MUST(cuMemAllocAsync(&block, 1000, stream));
    MUST(cuMemFreeAsync(block, stream));
    MUST(cuStreamSynchronize(stream));
    MUST(cuStreamDestroy(stream));
    observe_blocks_that_outlive(green);
}

CASE(green, green_context_holds_the_last_reference, ANY_FREE)
{
    struct belongings belongings = settle_in();
    CUgreenCtx green;
    if (!create_green(&green))
        return;
    MUST(cuDevicePrimaryCtxRelease(0));
    SHOW(is_live(belongings.row.block));
    MUST(cuGreenCtxDestroy(green));
    observe_gone(belongings);
    rig_start();
    verify_all_sizes_work();
}

CASE(green, green_context_ends_with_a_free_pending, ANY_FREE)
{
    struct row row = row_allocate(3 * MIB);
    CUgreenCtx green;
    if (!create_green(&green))
        return;
    enter_green(green);
    CUstream stream = new_stream();
    struct pending pending = pending_start_on(stream, load_kernels().slow_fill, BRIEF);
    SHOW(cuMemFreeAsync(row.block, stream));
    pending_end(pending);
    MUST(cuCtxSetCurrent(primary));
    MUST(cuGreenCtxDestroy(green));
    verify_all_sizes_work();
    row_free_neighbours(row);
}

static bool retain_second_device(CUcontext *context)
{
    int devices;
    MUST(cuDeviceGetCount(&devices));
    if (devices < 2)
        skip("needs two GPUs");
    else
        MUST(cuDevicePrimaryCtxRetain(context, 1));
    return devices >= 2;
}

CASE(contexts, free_on_the_wrong_device, ANY_FREE)
{
    CUcontext second;
    if (!retain_second_device(&second))
        return;
    free_from(second);
    MUST(cuCtxSetCurrent(second));
    struct row row = row_allocate(3 * MIB);
    VERIFY(pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, row.block) == 1);
    MUST(cuCtxSetCurrent(primary));
    row_free(row);
    MUST(cuDevicePrimaryCtxRelease(1));
}

CASE(contexts, free_waits_for_peers, ANY_FREE)
{
    CUcontext second;
    if (!retain_second_device(&second))
        return;
    struct row row = row_allocate(3 * MIB);
    MUST(cuCtxSetCurrent(second));
    if (cuCtxEnablePeerAccess(primary, 0) == CUDA_SUCCESS) {
        CUfunction slow_fill = load_kernels().slow_fill;
        struct pending pending = pending_start_on(new_stream(), slow_fill, BRIEF);
        MUST(cuCtxSetCurrent(primary));
        MUST(cuMemFree(row.block));
        observe("waited for the peer: %d", pending_is_done(pending));
        pending_end(pending);
    } else {
        skip("the GPUs have no peer access");
        MUST(cuMemFree(row.block));
    }
    MUST(cuCtxSetCurrent(primary));
    MUST(cuDevicePrimaryCtxRelease(1));
    row_free_neighbours(row);
    verify_all_sizes_work();
}

CASE(contexts, release_of_primary_context, ANY_FREE)
{
    struct belongings belongings = settle_in();
    CUcontext again;
    MUST(cuDevicePrimaryCtxRetain(&again, 0));
    MUST(cuDevicePrimaryCtxRelease(0));
    VERIFY(is_live(belongings.row.block));
    SHOW(cuMemFree(belongings.row.before));

    MUST(cuDevicePrimaryCtxRelease(0));
    observe_gone(belongings);
    CUdeviceptr block;
    SHOW(cuMemAlloc(&block, 3 * MIB));
    rig_start();
    verify_all_sizes_work();
}

CASE(contexts, device_reset, ANY_FREE)
{
    struct belongings belongings = settle_in();
    CUcontext before = primary;
    unsigned long long id_before, id_after;
    MUST(cuCtxGetId(primary, &id_before));
    MUST(cuDevicePrimaryCtxReset(0));
    observe_gone(belongings);
    CUdeviceptr block;
    SHOW(cuMemAlloc(&block, 3 * MIB));
    SHOW(cuMemFree(belongings.row.block));
    rig_start();
    MUST(cuCtxGetId(primary, &id_after));
    SHOW(primary == before);
    SHOW(id_after == id_before);
    verify_all_sizes_work();
}
