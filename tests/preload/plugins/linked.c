/* A plugin that is linked with the driver. PLUGIN_EARLY makes its constructor allocate. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>

int plugin_allocate(size_t size), plugin_allocate_by_lookup(size_t size);
int plugin_allocate_nameless(size_t size);
int plugin_reset(void), plugin_begin_capture(CUstream stream);
void *plugin_load(const char *name, int mode);

static int start(void)
{
    CUcontext context;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context);
}

int plugin_allocate(size_t size)
{
    CUdeviceptr block;
    return start() ? -1 : (int)cuMemAlloc(&block, size);
}

/* Not exported, so that stripping takes its name away. */
__attribute__((noinline)) static int allocate_locally(size_t size)
{
    CUdeviceptr block;
    return cuMemAlloc(&block, size) != CUDA_SUCCESS;
}

int plugin_allocate_nameless(size_t size)
{
    return start() || allocate_locally(size) ? -1 : 0;
}

int plugin_allocate_by_lookup(size_t size)
{
    CUdeviceptr block;
    __typeof__(cuMemAlloc) *allocate = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
    return start() || !allocate ? -1 : (int)allocate(&block, size);
}

int plugin_reset(void)
{
    return cuDevicePrimaryCtxReset(0) || start();
}

int plugin_begin_capture(CUstream stream)
{
    return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

void *plugin_load(const char *name, int mode)
{
    return dlopen(name, mode);
}

__attribute__((constructor)) static void allocate_early(void)
{
    if (getenv("PLUGIN_EARLY"))
        plugin_allocate(4 << 20);
}
