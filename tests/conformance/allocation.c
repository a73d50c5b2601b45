/* Allocating and freeing: sizes, layout, misuse, and memory that the pool does not serve. */
#include "rig.h"

static const size_t sizes[] = {1,   511,     512,     513,         100000,
                               MIB, MIB + 1, 2 * MIB, 5 * MIB + 8, 70 * MIB};

CASE(calls, alignment, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        size_t alignment = sizes[i] > MIB ? 2 * MIB : 512;
        observe("%zu bytes: aligned to %zu: %d", sizes[i], alignment,
                (row.before | row.block | row.after) % alignment == 0);
        row_free(row);
    }
}

CASE(calls, impossible_sizes, ANY_FREE)
{
    static const size_t impossible[] = {0, (size_t)1 << 50, SIZE_MAX / 2 + 1, SIZE_MAX - 511,
                                        SIZE_MAX};
    for (size_t i = 0; i < COUNT(impossible); i++) {
        CUdeviceptr block = 1;
        CUresult status = cuMemAlloc(&block, impossible[i]);
        observe("%zu bytes: %d, output %llu", impossible[i], status, block);
    }
    SHOW(cuMemAlloc(NULL, 64));
    SHOW(cuMemFree(allocate(64)));
}

CASE(calls, pitched, ANY_FREE)
{
    static const struct {
        size_t width, height;
        unsigned element;
    } shapes[] = {{1, 1, 4},    {512, 3, 8},  {513, 7, 16},        {4000, 3000, 4},
                  {100, 10, 1}, {100, 10, 2}, {100, 10, 12},       {100, 10, 32},
                  {0, 10, 4},   {100, 0, 4},  {MIB, 1024 * MIB, 4}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        CUdeviceptr block, base;
        size_t pitch = 0, size = 0;
        CUresult status =
            cuMemAllocPitch(&block, &pitch, shapes[i].width, shapes[i].height, shapes[i].element);
        if (status == CUDA_SUCCESS) {
            MUST(cuMemGetAddressRange(&base, &size, block));
            MUST(cuMemFree(block));
        }
        observe("%zu x %zu of %u: %d, pitch %zu, size %zu", shapes[i].width, shapes[i].height,
                shapes[i].element, status, status == CUDA_SUCCESS ? pitch : 0, size);
    }
    CUdeviceptr block;
    size_t pitch;
    SHOW(cuMemAllocPitch(NULL, &pitch, 64, 64, 4));
    SHOW(cuMemAllocPitch(&block, NULL, 64, 64, 4));
}

CASE(calls, bad_frees, ANY_FREE)
{
    static const size_t with_padding[] = {1000, 3 * MIB + 8};
    for (size_t i = 0; i < COUNT(with_padding); i++) {
        struct row row = row_allocate(with_padding[i]);
        observe("%zu bytes", row.size);
        SHOW(cuMemFree(row.block + 1));
        SHOW(cuMemFree(row.block + 512));
        SHOW(cuMemFree(row.block + row.size));
        SHOW(cuMemFreeHost((void *)row.block));
        VERIFY(is_live(row.block));
        SHOW(cuMemFree(row.block));
        SHOW(cuMemFree(row.block));
        /* The first block of a slab has the slab's address: the driver would take that free. */
        SHOW(cuMemFree(row.before));
        SHOW(cuMemFree(row.before));
        MUST(cuMemsetD32(row.after, 7, row.size / 4));
        VERIFY(holds_only(row.after, row.size, 7));
        SHOW(cuMemFree(row.after));
        SHOW(cuMemFree(row.after));
        SHOW(cuMemFree(row.before));
    }
    int local;
    SHOW(cuMemFree(0));
    SHOW(cuMemFree(4096));
    SHOW(cuMemFree((uintptr_t)&local));
}

CASE(calls, neighbours_keep_their_bytes, ANY_FREE)
{
    CUdeviceptr blocks[3 * COUNT(sizes)] = {0};
    size_t lengths[COUNT(blocks)];
    uint64_t state = 1;
    for (size_t round = 0; round < 4 * COUNT(blocks); round++) {
        size_t i = round < COUNT(blocks) ? round : random_below(&state, COUNT(blocks));
        MUST(cuMemFree(blocks[i]));
        lengths[i] = random_size(&state, 0, 20) * 4;
        blocks[i] = allocate(lengths[i]);
        MUST(cuMemsetD32(blocks[i], (unsigned)i, lengths[i] / 4));
    }
    bool intact = true;
    for (size_t i = 0; i < COUNT(blocks); i++) {
        intact &= holds_only(blocks[i], lengths[i], (uint32_t)i);
        MUST(cuMemFree(blocks[i]));
    }
    VERIFY(intact);
}

CASE(calls, free_of_managed_memory, ANY_FREE)
{
    CUdeviceptr managed;
    MUST(cuMemAllocManaged(&managed, 3000, CU_MEM_ATTACH_GLOBAL));
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, managed));
    SHOW(cuMemFree(managed + 512));
    SHOW(cuMemFreeHost((void *)managed));
    SHOW(cuMemFree(managed));
    SHOW(is_live(managed));
    SHOW(cuMemFree(managed));
}

CASE(calls, free_of_stream_ordered_memory, ANY_FREE)
{
    CUstream stream = new_stream();
    CUmemoryPool pool;
    CUdeviceptr first, second;
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    MUST(cuMemAllocAsync(&first, 3000, stream));
    MUST(cuMemAllocFromPoolAsync(&second, 3 * MIB, pool, stream));
    MUST(cuStreamSynchronize(stream));
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, first) == (uintptr_t)pool);
    SHOW(cuMemFree(first));
    SHOW(cuMemFreeAsync(second, stream));
    MUST(cuStreamSynchronize(stream));
    MUST(cuStreamDestroy(stream));
}

CASE(calls, free_of_graph_memory, ANY_FREE)
{
    CUstream stream = new_stream();
    CUdeviceptr block;
    CUgraph graph;
    CUgraphExec executable;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&block, 4096, stream));
    MUST(cuMemsetD32Async(block, 9, 1024, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, stream));
    VERIFY(holds_only(block, 4096, 9));
    SHOW(cuMemFree(block));
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));
    MUST(cuStreamDestroy(stream));
}

CASE(calls, free_of_mapped_memory, ANY_FREE)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle, again;
    CUdeviceptr mapped;
    MUST(cuMemCreate(&handle, 2 * MIB, &properties, 0));
    MUST(cuMemAddressReserve(&mapped, 2 * MIB, 0, 0, 0));
    MUST(cuMemMap(mapped, 2 * MIB, 0, handle, 0));
    MUST(cuMemSetAccess(mapped, 2 * MIB, &access, 1));
    MUST(cuMemRetainAllocationHandle(&again, (void *)mapped));
    SHOW(cuMemRelease(handle));
    SHOW(cuMemRelease(again));
    MUST(cuMemsetD32(mapped, 5, 2 * MIB / 4));
    VERIFY(holds_only(mapped, 2 * MIB, 5));
    CUipcMemHandle exported;
    SHOW(cuIpcGetMemHandle(&exported, mapped));
    SHOW(cuMemFree(mapped));
    SHOW(cuMemUnmap(mapped, 2 * MIB));
    SHOW(cuMemAddressFree(mapped, 2 * MIB));

    struct row row = row_allocate(2 * MIB);
    SHOW(cuMemRetainAllocationHandle(&again, (void *)row.block));
    row_free(row);
}

static void use_driver_pool(CUmemAllocationType type, CUmemLocationType location)
{
    CUmemoryPool pool;
    CUdeviceptr first, second;
    if (cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = type, .location.type = location})) {
        skip("the driver makes no such pool");
        return;
    }
    CUstream stream = new_stream();
    MUST(cuMemAllocFromPoolAsync(&first, 3 * MIB, pool, stream));
    MUST(cuMemAllocFromPoolAsync(&second, KIB, pool, stream));
    SHOW(cuMemFreeAsync(first, stream));
    MUST(cuStreamSynchronize(stream));
    SHOW(cuMemFree(second));
    SHOW(cuMemPoolDestroy(pool));
    MUST(cuStreamDestroy(stream));
}

CASE(calls, driver_pool_on_the_host, ANY_FREE)
{
    use_driver_pool(CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_LOCATION_TYPE_HOST_NUMA);
}

CASE(calls, driver_pool_of_managed_memory, ANY_FREE)
{
    use_driver_pool(CU_MEM_ALLOCATION_TYPE_MANAGED, CU_MEM_LOCATION_TYPE_NONE);
}
