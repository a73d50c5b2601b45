/* The pool is never the cause of out of memory. These cases need the device to themselves. */
#include "heap.h"

#define NEED (512 * MIB)
#define SLACK (16 * MIB) /* for the driver's own bookkeeping, such as page tables */

static CUdeviceptr word;
static CUstream stream;

static CUresult launch_large_stack(void)
{
    CUresult status =
        cuLaunchKernel(kernels.large_stack, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&word}, NULL);
    MUST(cuStreamSynchronize(stream));
    return status;
}

static CUresult raise_stack_limit(void)
{
    size_t before;
    MUST(cuCtxGetLimit(&before, CU_LIMIT_STACK_SIZE));
    CUresult status = cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8 * KIB);
    if (status == CUDA_SUCCESS)
        MUST(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, before));
    return status;
}

static CUresult load_module(void)
{
    static const char image[] = ".version 6.4\n.target sm_52\n.address_size 64\n"
                                ".visible .global .align 4 .b8 table[134217728];\n"
                                ".visible .entry fault() { st.global.u32 [table], 1; ret; }\n";
    CUmodule module;
    CUfunction function;
    CUresult status = cuModuleLoadData(&module, image);
    if (status != CUDA_SUCCESS)
        return status;
    /* Where loading is lazy, this is what takes the memory. */
    status = cuModuleGetFunction(&function, module, "fault");
    MUST(cuModuleUnload(module));
    return status;
}

static CUresult make_array(void)
{
    CUarray array;
    CUresult status =
        cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){8192, 4096, CU_AD_FORMAT_FLOAT, 4});
    return status == CUDA_SUCCESS ? cuArrayDestroy(array) : status;
}

static const CUDA_ARRAY3D_DESCRIPTOR volume = {512, 512, 128, CU_AD_FORMAT_FLOAT, 4, 0};

static CUresult make_3d_array(void)
{
    CUarray array;
    CUresult status = cuArray3DCreate(&array, &volume);
    return status == CUDA_SUCCESS ? cuArrayDestroy(array) : status;
}

static CUresult make_mipmapped_array(void)
{
    CUmipmappedArray array;
    CUresult status = cuMipmappedArrayCreate(&array, &volume, 3);
    return status == CUDA_SUCCESS ? cuMipmappedArrayDestroy(array) : status;
}

static CUresult allocate_in_one_piece(void)
{
    CUdeviceptr block;
    size_t pitch;
    CUresult status = cuMemAllocPitch(&block, &pitch, MIB, device_bytes() / 25 / MIB, 4);
    return status == CUDA_SUCCESS ? cuMemFree(block) : status;
}

static CUresult allocate_stream_ordered(void)
{
    CUdeviceptr block;
    CUresult status = cuMemAllocAsync(&block, NEED, stream);
    if (status == CUDA_SUCCESS)
        MUST(cuMemFreeAsync(block, stream));
    MUST(cuStreamSynchronize(stream));
    return status;
}

static CUresult create_physical_memory(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle handle;
    CUresult status = cuMemCreate(&handle, NEED, &properties, 0);
    return status == CUDA_SUCCESS ? cuMemRelease(handle) : status;
}

static CUresult create_context(void)
{
    CUcontext context;
    CUresult status = cuCtxCreate(&context, NULL, 0, 0);
    return status == CUDA_SUCCESS ? cuCtxDestroy(context) : status;
}

static CUresult launch_allocating_graph(void)
{
    CUdeviceptr block;
    CUgraph graph;
    CUgraphExec executable;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&block, NEED, stream));
    MUST(cuStreamEndCapture(stream, &graph));
    CUresult status = cuGraphInstantiate(&executable, graph, 0);
    if (status == CUDA_SUCCESS) {
        status = cuGraphLaunch(executable, stream);
        MUST(cuStreamSynchronize(stream));
        MUST(cuMemFree(status == CUDA_SUCCESS ? block : 0));
        MUST(cuGraphExecDestroy(executable));
    }
    MUST(cuGraphDestroy(graph));
    return status;
}

static const struct {
    const char *name;
    CUresult (*run)(void);
} consumers[] = {
    NAMED(allocate_in_one_piece),
    NAMED(launch_large_stack),
    NAMED(raise_stack_limit),
    NAMED(load_module),
    NAMED(make_array),
    NAMED(make_3d_array),
    NAMED(make_mipmapped_array),
    NAMED(allocate_stream_ordered),
    NAMED(create_physical_memory),
    NAMED(create_context),
    NAMED(launch_allocating_graph),
};

CASE(exhaustion, free_memory_is_reported, ANY_FREE)
{
    size_t before = free_bytes();
    struct heap heap = {0};
    for (int i = 0; i < 8; i++)
        heap_add(&heap, 50 * MIB);
    VERIFY(before - free_bytes() >= 400 * MIB);
    heap_free(&heap);
    VERIFY(free_bytes() + SLACK >= before && free_bytes() <= before + SLACK);
    figure("free", free_bytes());
    VERIFY(heap_add(&heap, free_bytes() - free_bytes() / 256));
    heap_free(&heap);
}

CASE(exhaustion, importer_never_closes, ANY_FREE)
{
    size_t before = free_bytes();
    CUdeviceptr neighbour = allocate(64 * KIB);
    for (int round = 0; round < 10000; round++) {
        CUipcMemHandle handle;
        CUdeviceptr block = allocate(round % 2 ? 64 * KIB : 3 * MIB);
        MUST(cuIpcGetMemHandle(&handle, block));
        MUST(cuMemFree(block));
    }
    MUST(cuMemFree(neighbour));
    VERIFY(free_bytes() + SLACK >= before);
}

CASE(exhaustion, small_block_pins_no_slab, ANY_FREE)
{
    static const size_t kept_sizes[] = {KIB, 3 * MIB};
    for (size_t i = 0; i < COUNT(kept_sizes); i++) {
        struct heap heap = {0};
        MUST(cuMemFree(allocate(device_bytes() / 10 * 6)));
        heap_add(&heap, kept_sizes[i]);
        VERIFY(heap_add(&heap, device_bytes() / 10 * 7));
        heap_free(&heap);
    }
}

/* Frees 9.4% of a full device: little enough for the pool to keep it all, and enough for each
 * consumer even if 5% is stranded. So a consumer succeeds only if the pool gives memory back. */
CASE(exhaustion, hoarding, ANY_FREE)
{
    word = allocate(4);
    stream = new_stream();
    size_t size = device_bytes() / 128;
    struct heap heap = {0}, crumbs = {0};
    for (size_t i = 0; i < COUNT(consumers); i++) {
        heap_fill(&heap, size);
        for (size_t crumb = size / 4; crumb > MIB; crumb /= 4)
            heap_fill(&crumbs, crumb);
        heap_fill(&crumbs, 2 * MIB);
        if (i == 0)
            VERIFY(make_array() == CUDA_ERROR_OUT_OF_MEMORY);
        heap_free_range(&heap, heap.count / 2, 12);
        observe("%s = %d", consumers[i].name, consumers[i].run());
        heap_free(&crumbs);
    }
    heap_free(&heap);
    MUST(cuStreamDestroy(stream));
    MUST(cuMemFree(word));
}
