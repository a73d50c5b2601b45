#include "kernel.h"

#include "../cudasim.h"
#include "call.h"
#include "context.h"
#include "device.h"
#include "region.h"
#include "stream.h"

#include <string.h>
#include <unistd.h>

enum { MAX_PARAMETERS = 5 };

struct CUfunc_st {
    const char *name;
    CUresult (*run)(const uint64_t *arguments);
    size_t parameter_sizes[MAX_PARAMETERS];
    size_t stack_bytes;
};

struct CUmod_st {
    struct sim_object object;
    size_t bytes;
};

/* As on a GPU, a kernel may stray into padding; only an unmapped page faults. */
static uint32_t *words_at(CUdeviceptr address, uint64_t count)
{
    return sim_region_is_mapped(address, count * sizeof(uint32_t)) ? (uint32_t *)address : NULL;
}

static CUresult run_slow_fill(const uint64_t *arguments)
{
    uint64_t count = arguments[1];
    uint32_t *words = words_at(arguments[0], count), value = (uint32_t)arguments[2];
    if (!words)
        return count ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
    for (uint64_t i = 0; i < count; i++)
        words[i] = value;
    return CUDA_SUCCESS;
}

static CUresult run_count_wrong(const uint64_t *arguments)
{
    uint32_t *words = words_at(arguments[0], arguments[1]), *total = words_at(arguments[3], 1);
    if (!words || !total)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    uint32_t wrong = 0;
    for (uint64_t i = 0; i < arguments[1]; i++)
        wrong += words[i] != arguments[2];
    *total += wrong;
    return CUDA_SUCCESS;
}

static CUresult run_large_stack(const uint64_t *arguments)
{
    return run_slow_fill((const uint64_t[]){arguments[0], 1, 1});
}

static CUresult run_fault(const uint64_t *arguments)
{
    (void)arguments;
    return CUDA_ERROR_ILLEGAL_ADDRESS;
}

static struct CUfunc_st kernels[] = {
    {"slow_fill", run_slow_fill, {8, 8, 4, 8, 8}, 0},
    {"count_wrong", run_count_wrong, {8, 8, 4, 8}, 0},
    {"large_stack", run_large_stack, {8}, CUDASIM_STACK_BYTES},
    {"fault", run_fault, {0}, 0},
};

CUresult sim_kernel_launch(CUfunction function, CUstream stream, void **parameters)
{
    if ((uintptr_t)function - (uintptr_t)kernels >= sizeof kernels)
        return CUDA_ERROR_INVALID_HANDLE;
    struct sim_work work = {.run = function->run};
    for (int i = 0; i < MAX_PARAMETERS && function->parameter_sizes[i]; i++) {
        SIM_REQUIRE(parameters && parameters[i]);
        memcpy(&work.arguments[i], parameters[i], function->parameter_sizes[i]);
    }
    if (function->run == run_slow_fill) {
        work.duration_ns = work.arguments[3];
        work.gate = work.arguments[4];
    }
    SIM_TRY(sim_context_reserve_stack(stream->object.owner, function->stack_bytes));
    CUcontext root = stream->object.owner->root;
    if (root->heap_limit && !root->heap_bytes) {
        SIM_TRY(sim_device_charge(root->device, root->heap_limit));
        root->heap_bytes = root->heap_limit;
    }
    return sim_stream_submit(stream, &work);
}

static size_t bytes_of_globals(const char *image)
{
    size_t bytes = 0;
    /* The spaces tell a declaration from an instruction such as st.global.u32. */
    for (const char *at = strstr(image, " .global "); at; at = strstr(at + 1, " .global ")) {
        const char *bracket = at + strcspn(at, "[;");
        if (*bracket == '[')
            bytes += strtoull(bracket + 1, NULL, 10);
    }
    return bytes;
}

static void release_module(void *handle)
{
    CUmodule module = handle;
    sim_device_refund(module->object.owner->device, module->bytes);
}

static CUresult load_module(CUmodule *result, const void *image)
{
    SIM_REQUIRE(result && image);
    CUcontext context = sim_current()->root;
    size_t bytes = CUDASIM_MODULE_BYTES + sim_round_up(bytes_of_globals(image), SIM_PAGE);
    SIM_TRY(sim_device_charge(context->device, bytes));
    CUmodule module = sim_object_new(SIM_MODULE, sizeof *module, context, release_module);
    if (!module) {
        sim_device_refund(context->device, bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    module->bytes = bytes;
    *result = module;
    return CUDA_SUCCESS;
}

static void linger(const void **image)
{
    if (*image && strcmp(*image, "slow code") == 0)
        usleep(500000);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    /* First, so that it runs once the lock is released. */
    __attribute__((cleanup(linger), unused)) const void *loaded = image;
    SIM_ENTER(SIM_HEALTHY);
    return load_module(module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(count == 0 || (options && values));
    return load_module(module, image);
}

CUresult cuModuleUnload(CUmodule module)
{
    SIM_ENTER(SIM_NO_FAULT);
    return sim_object_destroy(module, SIM_MODULE);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    SIM_ENTER(SIM_NO_FAULT);
    SIM_REQUIRE(function && name);
    if (!sim_object_find(module, SIM_MODULE))
        return CUDA_ERROR_INVALID_HANDLE;
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(kernels[i].name, name) == 0) {
            *function = &kernels[i];
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int *grid, int *block, CUfunction function,
                                                   CUoccupancyB2DSize callback, size_t shared_bytes,
                                                   int block_limit, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    (void)callback, (void)shared_bytes;
    SIM_REQUIRE(grid && block && function && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    *grid = SIM_MULTIPROCESSORS;
    *block = block_limit ? block_limit : 1024;
    return CUDA_SUCCESS;
}
