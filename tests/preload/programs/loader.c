/* A program that is linked with no CUDA library, and finds what it needs at run time. */
#include "scenario.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define FIND(library, name) ((__typeof__(name) *)find(library, #name))

/* Of libraries/plugin.c and libraries/chain.c. */
int plugin_allocate(size_t size), plugin_last_error(void), plugin_version(void);
int plugin_allocate_by_lookup(size_t size), chain_length(void);
void *plugin_look_up(const char *name);

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    return library;
}

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    CHECK(function);
    return function;
}

static void *start_driver(void)
{
    void *driver = load("libcuda.so.1");
    CUcontext context;
    MUST(FIND(driver, cuInit)(0));
    MUST(FIND(driver, cuDevicePrimaryCtxRetain)(&context, 0));
    MUST(FIND(driver, cuCtxSetCurrent)(context));
    return driver;
}

static void *ask_driver(void *driver, const char *name, int version, cuuint64_t flags)
{
    CUresult (*old_form)(const char *, void **, int, cuuint64_t) = find(driver, "cuGetProcAddress");
    __typeof__(cuGetProcAddress_v2) *new_form = FIND(driver, cuGetProcAddress_v2);
    void *function = NULL;
    if (argument_is(0, "asked_for_itself")) {
        MUST(new_form("cuGetProcAddress", (void **)&old_form, 11030, 0, NULL));
        MUST(old_form("cuGetProcAddress", (void **)&new_form, 12000, 0));
    }
    if (argument_is(0, "four_arguments"))
        MUST(old_form(name, &function, version, flags));
    else
        MUST(new_form(name, &function, version, flags, NULL));
    return function;
}

/* Allocates 11 blocks and leaks the last, by the route that the argument names. */
SCENARIO(route)
{
    void *driver = start_driver();
    bool by_dlsym = argument_is(0, "dlsym");
    cuuint64_t flags =
        argument_is(0, "per_thread") ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    __typeof__(cuMemAlloc_v2) *allocate =
        by_dlsym ? find(driver, "cuMemAlloc_v2") : ask_driver(driver, "cuMemAlloc", 3020, flags);
    __typeof__(cuMemFree_v2) *release =
        by_dlsym ? find(driver, "cuMemFree_v2") : ask_driver(driver, "cuMemFree", 3020, flags);
    CUdeviceptr block;
    for (int i = 0; i < 10; i++) {
        MUST(allocate(&block, 4 * MIB));
        MUST(release(block));
    }
    MUST(allocate(&block, 1234));
}

SCENARIO(unhooked_calls_are_the_drivers)
{
    void *driver = start_driver();
    void *(*unseen_lookup)(const char *, int) = find(driver, "cudasim_private_lookup");
    void *own = unseen_lookup("cuDeviceGetName", 2000), *function = NULL;
    CHECK(find(driver, "cuDeviceGetName") == own);
    CHECK(ask_driver(driver, "cuDeviceGetName", 2000, 0) == own);
    CUdriverProcAddressQueryResult outcome;
    (void)FIND(driver, cuGetProcAddress_v2)("cuNoSuchCall", &function, 12000, 0, &outcome);
    CHECK(!function && outcome == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

SCENARIO(two_runtimes)
{
    void *older = load(arguments[0]), *newer = load(arguments[1]);
    EQUAL(FIND(older, plugin_version)(), 12000);
    EQUAL(FIND(newer, plugin_version)(), 13000);
    /* The last error shows which runtime a call went to. */
    for (int turn = 0; turn < 4; turn++) {
        void *one = turn % 2 ? older : newer, *other = turn % 2 ? newer : older;
        EQUAL(FIND(one, plugin_allocate)((size_t)1 << 50), CUDA_ERROR_OUT_OF_MEMORY);
        EQUAL(FIND(other, plugin_last_error)(), 0);
        EQUAL(FIND(one, plugin_last_error)(), CUDA_ERROR_OUT_OF_MEMORY);
    }
    MUST(FIND(older, plugin_allocate)(1200));
    MUST(FIND(newer, plugin_allocate)(1300));
}

SCENARIO(call_plugin)
{
    MUST(FIND(load(arguments[0]), plugin_allocate)(1000));
}

/* Each plugin leaks 1,000 bytes more than the last, and is likely to take its addresses. */
SCENARIO(unload_plugins)
{
    /* Keeps the context alive when a plugin's runtime lets go of it. */
    start_driver();
    for (size_t i = 0; arguments[i]; i++) {
        void *plugin = load(arguments[i]);
        MUST(FIND(plugin, plugin_allocate)(1000 * (i + 1)));
        MUST(dlclose(plugin));
        CHECK(!dlopen(arguments[i], RTLD_NOW | RTLD_NOLOAD));
    }
}

SCENARIO(default_lookup_in_plugin)
{
    void *plugin = load(arguments[0]);
    CHECK(FIND(plugin, plugin_look_up)("plugin_version") == find(plugin, "plugin_version"));
    CHECK(!dlsym(RTLD_DEFAULT, "plugin_version"));
    MUST(FIND(plugin, plugin_allocate_by_lookup)(1000));
}

SCENARIO(next_lookups)
{
    for (int i = 0; i < 2; i++)
        EQUAL(FIND(RTLD_DEFAULT, chain_length)(), 3);
}

SCENARIO(lookalike_names)
{
    if (argument_is(1, "with_driver"))
        start_driver();
    void *library = load(arguments[0]);
    int (*cudnn_create)(void) = find(library, "cudnnCreate");
    int (*curl_init)(void) = find(library, "curl_easy_init");
    CUdeviceptr block = 0;
    EQUAL(cudnn_create(), 1001);
    EQUAL(curl_init(), 1002);
    EQUAL(FIND(library, cuMemAlloc_v2)(&block, 5), CUDA_ERROR_NOT_READY);
    EQUAL(block, 5);
    CHECK(!dlsym(library, "cuMemFree_v2") && dlerror());
}

SCENARIO(no_cuda_here)
{
    static const char *const names[] = {"cuInit", "cuMemAlloc_v2", "cuGetProcAddress_v2",
                                        "cudaMalloc", "cudaFree"};
    void *handles[] = {RTLD_DEFAULT, dlopen(NULL, RTLD_NOW), load("libm.so.6")};
    for (size_t i = 0; i < COUNT(names); i++)
        for (size_t k = 0; k < COUNT(handles); k++) {
            CHECK(!dlsym(handles[k], names[i]));
            const char *error = dlerror();
            CHECK(error && strstr(error, names[i]));
        }
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}

SCENARIO(errno_and_dlerror)
{
    void *driver = start_driver();
    __typeof__(cuMemAlloc_v2) *allocate = FIND(driver, cuMemAlloc_v2);
    __typeof__(cuMemFree_v2) *release = FIND(driver, cuMemFree_v2);
    CHECK(!dlerror());
    CHECK(!dlsym(driver, "cuMissing"));
    /* The first call, a pool hit, a bad free and an explained failure. */
    CUdeviceptr block;
    errno = EDOM;
    for (int i = 0; i < 2; i++) {
        MUST(allocate(&block, MIB));
        MUST(release(block));
        EQUAL(errno, EDOM);
    }
    EQUAL(release(block), CUDA_ERROR_INVALID_VALUE);
    EQUAL(allocate(&block, (size_t)1 << 50), CUDA_ERROR_OUT_OF_MEMORY);
    EQUAL(errno, EDOM);
    const char *error = dlerror();
    CHECK(error && strstr(error, "cuMissing"));
}
