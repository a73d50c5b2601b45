/* Programs that leak objects or grow, and tidy ones that look a little like them. */
#include "tests/distinct.h"
#include "tests/preload/programs/device.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static CUdeviceptr scratch;

static void start(void)
{
    use_gpu(0);
    scratch = allocate(4 * KIB);
}

static void work(void)
{
    MUST(cuMemsetD8(scratch, 0, KIB));
}

static void step(void)
{
    MUST(cuMemFree(allocate(8 * MIB)));
}

/* ---- Objects: each maker returns how to end what it made ---- */

typedef void ender(uint64_t handle);

static void end_stream(uint64_t handle)
{
    MUST(cuStreamDestroy((CUstream)handle));
}
static void end_event(uint64_t handle)
{
    MUST(cuEventDestroy((CUevent)handle));
}
static void end_module(uint64_t handle)
{
    MUST(cuModuleUnload((CUmodule)handle));
}
static void end_graph(uint64_t handle)
{
    MUST(cuGraphDestroy((CUgraph)handle));
}
static void end_pool(uint64_t handle)
{
    MUST(cuMemPoolDestroy((CUmemoryPool)handle));
}
static void end_texture(uint64_t handle)
{
    MUST(cuTexObjectDestroy(handle));
}
static void end_memory(uint64_t handle)
{
    MUST(cuMemFree(handle));
}
static void end_descriptor(uint64_t handle)
{
    MUST(close((int)handle));
}

static CUmemoryPool primed_pool(void)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemoryPool pool;
    CUdeviceptr block;
    MUST(cuMemPoolCreate(&pool, &properties)); /* @mem_pool */
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
    MUST(cuMemAllocFromPoolAsync(&block, 16 * MIB, pool, 0));
    MUST(cuMemFreeAsync(block, 0));
    return pool;
}

static CUdeviceptr launched_graph_memory(void)
{
    static CUstream stream;
    CUdeviceptr block;
    CUgraph graph;
    CUgraphExec executable;
    stream = stream ? stream : new_stream();
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemAllocAsync(&block, 16 * MIB, stream)); /* @graph_memory */
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, stream));
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));
    return block;
}

static int exported_descriptor(void)
{
    struct memory memory = {VMM, 16 * MIB, 0};
    int descriptor;
    MUST(memory_allocate(&memory));
    CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    MUST(cuMemExportToShareableHandle(&descriptor, memory.address, type, 0)); /* @vmm */
    MUST(memory_free(&memory));
    return descriptor;
}

static NOINLINE ender *make(uint64_t *handle)
{
    if (argument_is(0, "stream")) {
        MUST(cuStreamCreate((CUstream *)handle, 0)); /* @stream */
        return end_stream;
    }
    if (argument_is(0, "event")) {
        MUST(cuEventCreate((CUevent *)handle, 0)); /* @event */
        return end_event;
    }
    if (argument_is(0, "module")) {
        MUST(cuModuleLoadData((CUmodule *)handle, "code")); /* @module */
        return end_module;
    }
    if (argument_is(0, "graph")) {
        MUST(cuGraphCreate((CUgraph *)handle, 0)); /* @graph. */
        return end_graph;
    }
    if (argument_is(0, "texture")) {
        const CUDA_RESOURCE_DESC resource = {0};
        const CUDA_TEXTURE_DESC sampling = {0};
        MUST(cuTexObjectCreate((CUtexObject *)handle, &resource, &sampling, NULL)); /* @texture */
        return end_texture;
    }
    if (argument_is(0, "mem_pool")) {
        *handle = (uintptr_t)primed_pool();
        return end_pool;
    }
    bool is_vmm = argument_is(0, "vmm");
    *handle = is_vmm ? (uint64_t)exported_descriptor() : launched_graph_memory();
    return is_vmm ? end_descriptor : end_memory;
}

/* KIND COUNT, and then leak, reset, end (each in its round), or set_up. */
SCENARIO(objects)
{
    size_t count = number_in(arguments[1]);
    start();
    for (volatile size_t i = 0; i < count; i++) {
        uint64_t handle;
        ender *end = make(&handle);
        if (!argument_is(2, "set_up") || count <= 32)
            work();
        if (argument_is(2, "end"))
            end(handle);
    }
    for (size_t i = 0; argument_is(2, "set_up") && i < 4 * count; i++)
        work();
    show("process_bytes", (long long)cudasim_process_bytes(0));
    MUST(cuMemFree(scratch));
    if (argument_is(2, "reset"))
        MUST(cuDevicePrimaryCtxReset(0));
}

static void *set_up_and_work(void *unused)
{
    use_gpu(0);
    new_stream();
    work();
    usleep(200000);
    return unused;
}

SCENARIO(stream_for_each_thread)
{
    start();
    run_threads(40, set_up_and_work);
    MUST(cuMemFree(scratch));
}

static void *handle_maker(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    void *create = library ? dlsym(library, "pluginCreate") : NULL;
    CHECK(create);
    return create;
}

/* LIBRARY COUNT STEPS_AFTERWARDS */
SCENARIO(handles)
{
    int (*create)(void) = handle_maker(arguments[0]);
    start();
    for (volatile size_t i = 0; i < number_in(arguments[1]); i++) {
        MUST(create()); /* @handle */
        step();
    }
    for (size_t i = 0; i < number_in(arguments[2]); i++)
        work();
    MUST(cuMemFree(scratch));
}

#define TWICE(code) \
    DISTINCT(code); \
    DISTINCT(code)
#define UNROLLED(code) TWICE(TWICE(TWICE(code)))

static NOINLINE void use_new_pool(void)
{
    primed_pool();
    work();
}

/* STEPS_AFTERWARDS [LIBRARY]: eight rounds, each with its own return address. */
SCENARIO(unrolled)
{
    int (*create)(void) = arguments[1] ? handle_maker(arguments[1]) : NULL;
    start();
    if (create) {
        UNROLLED((create(), step())); /* @unrolled_handle */
    } else {
        UNROLLED(use_new_pool());
    }
    for (size_t i = 0; i < number_in(arguments[0]); i++)
        work();
    MUST(cuMemFree(scratch));
}

SCENARIO(large_stacks)
{
    CUdeviceptr block;
    CUmodule module;
    start();
    MUST(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 8 * KIB)); /* @limit */
    MUST(cuModuleLoadData(&module, "code"));
    show("result", cuMemAlloc(&block, number_in(arguments[0])));
    show("process_bytes", (long long)cudasim_process_bytes(0));
}

SCENARIO(slow_load)
{
    CUmodule module;
    start();
    MUST(cuModuleLoadData(&module, "slow code"));
    MUST(cuMemFree(scratch));
}

SCENARIO(stacks_at_launch)
{
    CUmodule module;
    CUfunction function;
    start();
    MUST(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 64 * MIB)); /* @heap */
    MUST(cuModuleLoadData(&module, "code"));
    MUST(cuModuleGetFunction(&function, module, "large_stack"));
    void *parameters[] = {&scratch};
    MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, parameters, NULL)); /* @launch */
    MUST(cuModuleLoadData(&module, "more code"));
    MUST(cuMemFree(scratch));
}

static void reset_device(void)
{
    MUST(cuDevicePrimaryCtxReset(0));
}

SCENARIO(context_ended_at_exit)
{
    CUmodule module;
    MUST(cuInit(0)); /* so that the handler runs while the driver is up */
    MUST(atexit(reset_device));
    start();
    MUST(cuModuleLoadData(&module, "code"));
}

/* ---- Growth ---- */

enum { ROUNDS = 200 };

static CUdeviceptr kept[ROUNDS];
static size_t kept_count;

static NOINLINE void keep(size_t size)
{
    MUST(cuMemAlloc(&kept[kept_count++], size)); /* @keep */
}

static void drop_all(void)
{
    while (kept_count)
        MUST(cuMemFree(kept[--kept_count]));
}

/* All is freed at the end. The argument is the shape of what is kept meanwhile. */
SCENARIO(rounds)
{
    start();
    MUST(cuMemFree(allocate(1024 * MIB)));
    for (volatile size_t i = 0; i < ROUNDS; i++) {
        if (argument_is(0, "varies") || (argument_is(0, "epochs") && i % 70 == 0))
            drop_all();
        if (argument_is(0, "scoped"))
            nvtxRangePushA((char[]){(char)('a' + i % 26), (char)('a' + i / 26), 0});
        if (!argument_is(0, "levels_off") || i < ROUNDS / 2)
            keep(argument_is(0, "varies") ? (i + 1) * MIB : 2 * MIB);
        if (argument_is(0, "scoped"))
            nvtxRangePop();
        if (argument_is(0, "batch") || argument_is(0, "loads"))
            work();
        else if (argument_is(0, "sleeps"))
            usleep(1500);
        else
            step();
    }
    for (int i = 0; argument_is(0, "loads") && i < ROUNDS; i++)
        step();
    drop_all();
    MUST(cuMemFree(scratch));
}

/* ---- Lines ---- */

SCENARIO(wrapped)
{
    use_gpu(0);
    keep(1); /* @first */
    keep(2);
    keep(3);
}

SCENARIO(ranges)
{
    use_gpu(0);
    nvtxRangePushA("outer");
    nvtxRangePushEx(
        &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                 .message.registered = nvtxDomainRegisterStringA(NULL, "inner")});
    nvtxDomainHandle_t library = nvtxDomainCreateA("library");
    nvtxDomainRangePushEx(library, &(nvtxEventAttributes_t){.messageType = NVTX_MESSAGE_TYPE_ASCII,
                                                            .message.ascii = "unseen"});
    nvtxRangePushW(L"unnamed");
    allocate(1);
    nvtxRangePop();
    nvtxDomainRangePop(library);
    nvtxRangePop();
    allocate(2);
    nvtxRangePop();
    nvtxRangePop();
    allocate(3);
    for (char **entry = environ; *entry; entry++)
        CHECK(arguments[0] || strncmp(*entry, "NVTX", 4) != 0);
}
