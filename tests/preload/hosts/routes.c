/* Reaches the driver by routes that lead past a preloaded library. It links no CUDA library. */
#include "tests/preload/programs/scenario.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

#define FIND(library, name) ((__typeof__(name) *)find(library, #name))
#define DEEP (RTLD_DEEPBIND | RTLD_LAZY)

/* Of plugins/linked.c. */
int plugin_allocate(size_t size), plugin_reset(void), plugin_begin_capture(CUstream stream);
void *plugin_load(const char *name, int mode);

static void *find(void *library, const char *name)
{
    CHECK(library);
    void *function = dlsym(library, name);
    CHECK(function);
    return function;
}

static void *start_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext context;
    MUST(FIND(driver, cuInit)(0));
    MUST(FIND(driver, cuDevicePrimaryCtxRetain)(&context, 0));
    MUST(FIND(driver, cuCtxSetCurrent)(context));
    return driver;
}

/* Under a limit of 8M. */
static void allocate_twice(int (*allocate)(size_t))
{
    show("small", allocate(1000));
    show("large", allocate(16 * MIB));
}

/* PLUGIN FUNCTION lazy|now [started] */
SCENARIO(deep)
{
    if (argument_is(3, "started"))
        start_driver();
    void *plugin = dlopen(arguments[0], argument_is(2, "now") ? RTLD_DEEPBIND | RTLD_NOW : DEEP);
    CHECK(!dlerror());
    allocate_twice(find(plugin, arguments[1]));
}

SCENARIO(deep_within_deep)
{
    void *inner = FIND(dlopen(arguments[0], DEEP), plugin_load)(arguments[1], DEEP);
    allocate_twice(FIND(inner, plugin_allocate));
}

SCENARIO(interposer_finds_itself)
{
    find(dlopen("self", RTLD_NOW), "self_finder_mark");
}

SCENARIO(deep_missing)
{
    CHECK(!dlopen("libabsent.so", DEEP));
    const char *error = dlerror();
    CHECK(error && strstr(error, "libabsent.so: cannot open"));
}

/* This program's run path has the library's folder, and ours does not. */
SCENARIO(deep_by_run_path)
{
    void *plugin = dlopen(arguments[0], DEEP);
    allocate_twice(FIND(plugin, plugin_allocate));
}

SCENARIO(deep_reset)
{
    void *driver = start_driver(), *plugin = dlopen(arguments[0], DEEP);
    CUdeviceptr block;
    MUST(FIND(driver, cuMemAlloc_v2)(&block, 8 * MIB));
    MUST(FIND(driver, cuMemFree_v2)(block));
    MUST(FIND(plugin, plugin_reset)());
    MUST(FIND(driver, cuMemAlloc_v2)(&block, 8 * MIB));
    MUST(FIND(driver, cuMemsetD8_v2)(block, 1, 8 * MIB));
    MUST(FIND(driver, cuMemFree_v2)(block));
}

SCENARIO(deep_capture)
{
    void *driver = start_driver(), *plugin = dlopen(arguments[0], DEEP);
    CUdeviceptr block;
    CUstream stream;
    CUgraph graph;
    MUST(FIND(driver, cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
    MUST(FIND(driver, cuMemAlloc_v2)(&block, MIB));
    MUST(FIND(plugin, plugin_begin_capture)(stream));
    MUST(FIND(driver, cuMemFree_v2)(block));
    MUST(FIND(driver, cuStreamEndCapture)(stream, &graph));
}

SCENARIO(shim)
{
    __typeof__(cuGetProcAddress_v2) *ask =
        FIND(dlopen(arguments[0], RTLD_NOW), cuGetProcAddress_v2);
    static const char *const names[] = {"cuInit", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent",
                                        "cuMemAlloc"};
    void *calls[COUNT(names)];
    for (size_t i = 0; i < COUNT(names); i++)
        MUST(ask(names[i], &calls[i], 12000, 0, NULL));
    CUcontext context;
    CUdeviceptr block;
    MUST(((__typeof__(cuInit) *)calls[0])(0));
    MUST(((__typeof__(cuDevicePrimaryCtxRetain) *)calls[1])(&context, 0));
    MUST(((__typeof__(cuCtxSetCurrent) *)calls[2])(context));
    show("small", ((__typeof__(cuMemAlloc) *)calls[3])(&block, 1000));
    show("large", ((__typeof__(cuMemAlloc) *)calls[3])(&block, 16 * MIB));
}

#define HIDDEN(driver, name)                                                                     \
    ((__typeof__(name) *)((void *(*)(const char *, int))find(driver, "cudasim_private_lookup"))( \
        #name, 12000))

/* Starts the driver unseen, and with "all" allocates unseen too. */
SCENARIO(hidden)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    bool hides_all = argument_is(0, "all");
    CUcontext context;
    CUdeviceptr block;
    MUST(HIDDEN(driver, cuInit)(0));
    MUST(HIDDEN(driver, cuDevicePrimaryCtxRetain)(&context, 0));
    MUST(HIDDEN(driver, cuCtxSetCurrent)(context));
    MUST((hides_all ? HIDDEN(driver, cuMemAlloc) : FIND(driver, cuMemAlloc_v2))(&block, MIB));
    MUST((hides_all ? HIDDEN(driver, cuMemFree) : FIND(driver, cuMemFree_v2))(block));
}

SCENARIO(hidden_reset)
{
    void *driver = start_driver();
    CUdeviceptr block;
    MUST(FIND(driver, cuMemAlloc_v2)(&block, MIB));
    MUST(FIND(driver, cuMemFree_v2)(block));
    MUST(HIDDEN(driver, cuDevicePrimaryCtxReset)(0));
    start_driver();
    MUST(FIND(driver, cuMemAlloc_v2)(&block, MIB));
    MUST(FIND(driver, cuMemsetD8_v2)(block, 1, MIB));
    MUST(FIND(driver, cuMemFree_v2)(block));
}

SCENARIO(own_namespace)
{
    void *library = dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW);
    CHECK(library);
}

SCENARIO(driver_unused)
{
    CHECK(dlopen("libcuda.so.1", RTLD_NOW));
}
