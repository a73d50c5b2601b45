/* A stand-in for cudart, which cannot run on the simulator. It reaches the driver by the steps that
 * the real one takes, and uses device 0. The Makefile sets RUNTIME_VERSION. */
#include "cudart.h"

#include "../cudasim.h"
#include "../driver/interop.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#ifndef RUNTIME_VERSION
#define RUNTIME_VERSION 13000
#endif

/* Each with the version that the real runtime asks for. */
#define DRIVER_CALLS(X)                 \
    X(cuInit, 2000)                     \
    X(cuDevicePrimaryCtxRetain, 7000)   \
    X(cuDevicePrimaryCtxRelease, 7000)  \
    X(cuCtxGetCurrent, 4000)            \
    X(cuCtxSetCurrent, 4000)            \
    X(cuCtxGetDevice, 2000)             \
    X(cuMemAlloc, 3020)                 \
    X(cuMemsetD8, 3020)                 \
    X(cuMemFree, 3020)                  \
    X(cuGLRegisterBufferObject, 2000)   \
    X(cuGLUnregisterBufferObject, 2000) \
    X(cuGraphicsGLRegisterBuffer, 3000) \
    X(cuGraphicsGLRegisterImage, 3000)  \
    X(cuGraphicsUnregisterResource, 3000)

static struct {
#define MEMBER(name, version) __typeof__(name) *(name);
    DRIVER_CALLS(MEMBER)
} driver;

static __typeof__(cuGetProcAddress) *get_proc_address;
static __typeof__(cudasim_private_lookup) *private_lookup;
static _Atomic cudaError_t state;
static pthread_mutex_t primary_lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext _Atomic primary; /* NULL unless retained */
static _Thread_local cudaError_t last_error;

/* The two APIs number their errors alike. */
static cudaError_t finish(int status)
{
    if (status != cudaSuccess)
        last_error = (cudaError_t)status;
    return (cudaError_t)status;
}

static void *look_up(const char *name, int version)
{
    if (private_lookup)
        return private_lookup(name, version);
    void *function = NULL;
    CUdriverProcAddressQueryResult outcome;
    get_proc_address(name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT, &outcome);
    return function;
}

static bool find_route(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return false;
    const char *bypass = getenv("CUDASIM_RUNTIME_BYPASS");
    if (bypass && strcmp(bypass, "1") == 0) {
        private_lookup = dlsym(library, "cudasim_private_lookup");
        return private_lookup;
    }
    get_proc_address = dlsym(library, "cuGetProcAddress_v2");
    if (!get_proc_address)
        return false;
    look_up("", 0);
    look_up("cuGetProcAddress", 11030);
    void *itself = look_up("cuGetProcAddress", 12000);
    if (itself)
        get_proc_address = itself;
    return true;
}

/* ThreadSanitizer's atexit forgets which library called it, and so outlives a dlclose. */
int __cxa_atexit(void (*function)(void *), void *argument, void *library);
extern void *__dso_handle __attribute__((visibility("hidden")));

static void unload(void *unused)
{
    (void)unused;
    if (atomic_exchange(&primary, NULL))
        driver.cuDevicePrimaryCtxRelease(0);
}

static void load(void)
{
    state = cudaErrorInsufficientDriver;
    if (!find_route())
        return;
    bool complete = true;
#define BIND(name, version) complete &= (driver.name = look_up(#name, version)) != NULL;
    DRIVER_CALLS(BIND)
    if (!complete)
        return;
    CUresult status = driver.cuInit(0);
    if (status == CUDA_SUCCESS && __cxa_atexit(unload, NULL, &__dso_handle) != 0)
        status = CUDA_ERROR_OUT_OF_MEMORY;
    state = (cudaError_t)status;
}

static int start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return state;
}

static int use_primary(void)
{
    CUresult status = CUDA_SUCCESS;
    CUcontext context = primary;
    if (!context) {
        pthread_mutex_lock(&primary_lock);
        context = primary;
        if (!context)
            status = driver.cuDevicePrimaryCtxRetain(&context, 0);
        if (status == CUDA_SUCCESS)
            primary = context;
        pthread_mutex_unlock(&primary_lock);
    }
    return (int)(status == CUDA_SUCCESS ? driver.cuCtxSetCurrent(context) : status);
}

/* A context that the program made current through the driver is used as it is. */
static int need_context(void)
{
    CUcontext current;
    int status = start();
    /* The real runtime's first question, and its only one once the driver has shut down. */
    if (status == cudaSuccess)
        status = driver.cuCtxGetCurrent(&current);
    if (status != cudaSuccess)
        return status;
    CUdevice device;
    status = driver.cuCtxGetDevice(&device);
    bool missing =
        status == CUDA_ERROR_INVALID_CONTEXT || status == CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return missing ? use_primary() : status;
}

/* Evaluates the call only if there is a context for it. */
#define IN_CONTEXT(call)                                    \
    __extension__({                                         \
        int ready = need_context();                         \
        finish(ready == cudaSuccess ? (int)(call) : ready); \
    })

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = RUNTIME_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t cudaGetDevice(int *device)
{
    return IN_CONTEXT(driver.cuCtxGetDevice(device));
}

cudaError_t cudaMalloc(void **pointer, size_t size)
{
    if (!pointer)
        return finish(cudaErrorInvalidValue);
    CUdeviceptr address = 0;
    cudaError_t status = IN_CONTEXT(size ? driver.cuMemAlloc(&address, size) : CUDA_SUCCESS);
    *pointer = (void *)address;
    return status;
}

cudaError_t cudaFree(void *pointer)
{
    return IN_CONTEXT(driver.cuMemFree((uintptr_t)pointer));
}

/* A call that names a block and does not free it. */
cudaError_t cudaMemset(void *pointer, int value, size_t size)
{
    return IN_CONTEXT(driver.cuMemsetD8((uintptr_t)pointer, (unsigned char)value, size));
}

cudaError_t cudaGLRegisterBufferObject(unsigned buffer)
{
    return IN_CONTEXT(driver.cuGLRegisterBufferObject(buffer));
}

cudaError_t cudaGLUnregisterBufferObject(unsigned buffer)
{
    return IN_CONTEXT(driver.cuGLUnregisterBufferObject(buffer));
}

cudaError_t cudaGraphicsGLRegisterBuffer(cudaGraphicsResource_t *resource, unsigned buffer,
                                         unsigned flags)
{
    return IN_CONTEXT(
        driver.cuGraphicsGLRegisterBuffer((CUgraphicsResource *)resource, buffer, flags));
}

cudaError_t cudaGraphicsGLRegisterImage(cudaGraphicsResource_t *resource, unsigned image,
                                        unsigned target, unsigned flags)
{
    return IN_CONTEXT(
        driver.cuGraphicsGLRegisterImage((CUgraphicsResource *)resource, image, target, flags));
}

cudaError_t cudaGraphicsUnregisterResource(cudaGraphicsResource_t resource)
{
    return IN_CONTEXT(driver.cuGraphicsUnregisterResource((CUgraphicsResource)resource));
}
