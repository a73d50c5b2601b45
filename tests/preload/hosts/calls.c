/* The driver's own pools, calls that are tried again, and calls newer than CUDA 13.0. */
#include "tests/preload/programs/device.h"

/* Declared under names of our own, since the headers may or may not have them. */
CUresult begin_recapture(CUstream, CUstreamCaptureMode, CUgraph, void *,
                         void *) __asm__("cuStreamBeginRecaptureToGraph");
CUresult begin_graphics_capture(CUstream, void *) __asm__("cuStreamBeginCaptureToCig");
CUresult end_graphics_capture(CUstream) __asm__("cuStreamEndCaptureToCig");
CUresult copy_with_attributes(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes *,
                              CUstream) __asm__("cuMemcpyWithAttributesAsync");
CUresult copy_3d_with_attributes(CUDA_MEMCPY3D_BATCH_OP *, unsigned long long,
                                 CUstream) __asm__("cuMemcpy3DWithAttributesAsync");

static CUmemoryPool new_pool(CUmemAllocationType type, CUmemLocation location)
{
    CUmemoryPool pool;
    MUST(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = type, .location = location}));
    return pool;
}

static CUmemLocation on_gpu(int ordinal)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
}

/* Arguments: host or managed, and how the pool is had. Frees two blocks and leaks a third. */
SCENARIO(pool_off_the_gpu)
{
    bool is_host = argument_is(0, "host");
    CUmemAllocationType type =
        is_host ? CU_MEM_ALLOCATION_TYPE_PINNED : CU_MEM_ALLOCATION_TYPE_MANAGED;
    CUmemLocation location =
        is_host ? (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST} : on_gpu(0);
    CUmemoryPool pool;
    CUdeviceptr blocks[3];
    use_gpu(0);
    if (argument_is(1, "created")) {
        pool = new_pool(type, location);
    } else {
        MUST((argument_is(1, "default") ? cuMemGetDefaultMemPool
                                        : cuMemGetMemPool)(&pool, &location, type));
        EQUAL(cuMemPoolDestroy(pool), CUDA_ERROR_INVALID_VALUE);
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        MUST(cuMemAllocFromPoolAsync(&blocks[i], 96 * MIB, pool, NULL));
    MUST(cuMemFreeAsync(blocks[0], NULL));
    MUST(cuMemFree(blocks[1]));
}

/* Under a limit of 64 MiB for each GPU, from a stream of GPU 0. */
SCENARIO(pool_of_another_gpu)
{
    CUmemoryPool by_default;
    CUdeviceptr block;
    use_gpu(0);
    MUST(cuMemAllocAsync(&block, 60 * MIB, NULL));
    MUST(cuDeviceGetDefaultMemPool(&by_default, 1));
    CUmemoryPool created = new_pool(CU_MEM_ALLOCATION_TYPE_PINNED, on_gpu(1));
    MUST(cuMemAllocFromPoolAsync(&block, 30 * MIB, created, NULL));
    MUST(cuMemAllocFromPoolAsync(&block, 30 * MIB, by_default, NULL));
    EQUAL(cuMemAllocFromPoolAsync(&block, 30 * MIB, created, NULL), CUDA_ERROR_OUT_OF_MEMORY);
}

/* The location is domain 1 of GPU 1. */
SCENARIO(locality_domain)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = 6, .id = 0x0101}};
    CUmemGenericAllocationHandle handle;
    use_gpu(0);
    EQUAL(cuMemCreate(&handle, 96 * MIB, &properties, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

/* Leaves an idle slab, and makes the call run out of memory once. */
static void starve(const char *call)
{
    MUST(cuMemFree(allocate(4 * MIB)));
    cudasim_fail_next(call, CUDA_ERROR_OUT_OF_MEMORY);
}

SCENARIO(imported_pointers)
{
    CUmemPoolPtrExportData data = {0};
    CUdeviceptr blocks[3];
    use_gpu(0);
    CUmemoryPool pool = new_pool(CU_MEM_ALLOCATION_TYPE_PINNED, on_gpu(0));
    starve("cuMemPoolImportPointer");
    for (size_t i = 0; i < COUNT(blocks); i++)
        MUST(cuMemPoolImportPointer(&blocks[i], pool, &data));
    MUST(cuMemFreeAsync(blocks[0], NULL));
    MUST(cuMemFree(blocks[1]));
}

SCENARIO(retries)
{
    CUmodule module;
    CUfunction function;
    CUevent event;
    CUgraph graph;
    CUgraphNode node;
    int grid, block;
    use_gpu(0);
    MUST(cuModuleLoadData(&module, ""));
    MUST(cuModuleGetFunction(&function, module, "fault"));
    starve("cuOccupancyMaxPotentialBlockSizeWithFlags");
    MUST(cuOccupancyMaxPotentialBlockSizeWithFlags(&grid, &block, function, NULL, 0, 96, 0));
    EQUAL(block, 96);
    starve("cuIpcOpenEventHandle");
    MUST(cuIpcOpenEventHandle(&event, (CUipcEventHandle){.reserved[CU_IPC_HANDLE_SIZE - 1] = 1}));
    MUST(cuGraphCreate(&graph, 0));
    starve("cuGraphAddNode");
    MUST(cuGraphAddNode(&node, graph, NULL, NULL, 0,
                        &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_KERNEL}));
}

SCENARIO(free_during_recapture)
{
    CUgraph graph;
    use_gpu(0);
    CUstream stream = new_stream();
    CUdeviceptr block = allocate(KIB);
    MUST(cuGraphCreate(&graph, 0));
    MUST(begin_recapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED, graph, NULL, NULL));
    MUST(cuMemFree(block));
    MUST(cuStreamEndCapture(stream, &graph));
}

SCENARIO(free_during_graphics_capture)
{
    use_gpu(0);
    CUstream stream = new_stream();
    CUdeviceptr block = allocate(KIB);
    MUST(begin_graphics_capture(stream, &block));
    MUST(cuMemFree(block));
    MUST(end_graphics_capture(stream));
    /* The pool serves again. */
    uint64_t before = cudasim_calls("cuMemAlloc");
    MUST(cuMemFree(allocate(KIB)));
    EQUAL(cudasim_calls("cuMemAlloc"), before);
}

SCENARIO(copies_with_attributes)
{
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    use_gpu(0);
    CUstream stream = new_stream();
    CUdeviceptr small = allocate(512), large = allocate(4096);
    for (size_t size = 512; size <= 513; size++) {
        CUresult expected = size == 512 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
        CUDA_MEMCPY3D_BATCH_OP copy = {.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = large},
                                       .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = small},
                                       .extent = {size, 1, 1}};
        EQUAL(copy_with_attributes(small, large, size, &attributes, stream), expected);
        EQUAL(copy_with_attributes(large, small, size, &attributes, stream), expected);
        EQUAL(copy_3d_with_attributes(&copy, 0, stream), expected);
    }
    MUST(cuMemFree(small));
    MUST(cuMemFree(large));
}
