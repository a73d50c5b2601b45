/* A stand-in for cudart, which cannot run on the simulator. It reaches the driver by the steps that
 * the real one takes. The Makefile sets RUNTIME_VERSION. */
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

enum { MAX_DEVICES = 16 };

/* Each with the version that the real runtime asks for. */
#define DRIVER_CALLS(X)                 \
    X(cuInit, 2000)                     \
    X(cuDeviceGetCount, 2000)           \
    X(cuDevicePrimaryCtxRetain, 7000)   \
    X(cuDevicePrimaryCtxRelease, 7000)  \
    X(cuDevicePrimaryCtxReset, 7000)    \
    X(cuCtxGetCurrent, 4000)            \
    X(cuCtxSetCurrent, 4000)            \
    X(cuCtxGetDevice, 2000)             \
    X(cuCtxSynchronize, 2000)           \
    X(cuMemGetInfo, 3020)               \
    X(cuMemAlloc, 3020)                 \
    X(cuMemAllocPitch, 3020)            \
    X(cuMemAllocManaged, 6000)          \
    X(cuMemAllocAsync, 11020)           \
    X(cuMemFree, 3020)                  \
    X(cuMemFreeAsync, 11020)            \
    X(cuMemHostAlloc, 2020)             \
    X(cuMemFreeHost, 2000)              \
    X(cuMemcpy, 4000)                   \
    X(cuMemcpyHtoD, 3020)               \
    X(cuMemcpyDtoH, 3020)               \
    X(cuMemcpyDtoD, 3020)               \
    X(cuMemsetD8, 3020)                 \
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
static int device_count;
static pthread_mutex_t primaries_lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext _Atomic primaries[MAX_DEVICES]; /* NULL unless retained */
static _Thread_local int selected_device;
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
    for (int device = 0; device < device_count; device++)
        if (atomic_exchange(&primaries[device], NULL))
            driver.cuDevicePrimaryCtxRelease(device);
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
    if (status == CUDA_SUCCESS)
        status = driver.cuDeviceGetCount(&device_count);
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

static int use_primary(int device)
{
    CUresult status = CUDA_SUCCESS;
    CUcontext context = primaries[device];
    if (!context) {
        pthread_mutex_lock(&primaries_lock);
        context = primaries[device];
        if (!context)
            status = driver.cuDevicePrimaryCtxRetain(&context, device);
        if (status == CUDA_SUCCESS)
            primaries[device] = context;
        pthread_mutex_unlock(&primaries_lock);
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
    return missing ? use_primary(selected_device) : status;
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

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    default:
        return "other error";
    }
}

cudaError_t cudaGetDeviceCount(int *count)
{
    int status = start();
    *count = device_count;
    return finish(status);
}

cudaError_t cudaSetDevice(int device)
{
    int status = start();
    if (status != cudaSuccess)
        return finish(status);
    if (device < 0 || device >= device_count)
        return finish(cudaErrorInvalidDevice);
    selected_device = device;
    return finish(use_primary(device));
}

cudaError_t cudaGetDevice(int *device)
{
    return IN_CONTEXT(driver.cuCtxGetDevice(device));
}

cudaError_t cudaDeviceReset(void)
{
    int status = start();
    if (status != cudaSuccess)
        return finish(status);
    primaries[selected_device] = NULL;
    return finish(driver.cuDevicePrimaryCtxReset(selected_device));
}

cudaError_t cudaDeviceSynchronize(void)
{
    return IN_CONTEXT(driver.cuCtxSynchronize());
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    return IN_CONTEXT(driver.cuMemGetInfo(free_bytes, total_bytes));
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

cudaError_t cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t height)
{
    if (!pointer || !pitch)
        return finish(cudaErrorInvalidValue);
    CUdeviceptr address = 0;
    *pitch = 0;
    cudaError_t status = IN_CONTEXT(
        width && height ? driver.cuMemAllocPitch(&address, pitch, width, height, 4) : CUDA_SUCCESS);
    *pointer = (void *)address;
    return status;
}

cudaError_t cudaMallocManaged(void **pointer, size_t size, unsigned flags)
{
    return IN_CONTEXT(driver.cuMemAllocManaged((CUdeviceptr *)pointer, size, flags));
}

cudaError_t cudaMallocAsync(void **pointer, size_t size, cudaStream_t stream)
{
    return IN_CONTEXT(driver.cuMemAllocAsync((CUdeviceptr *)pointer, size, stream));
}

cudaError_t cudaMallocHost(void **pointer, size_t size)
{
    return IN_CONTEXT(driver.cuMemHostAlloc(pointer, size, 0));
}

cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags)
{
    return IN_CONTEXT(driver.cuMemHostAlloc(pointer, size, flags));
}

cudaError_t cudaFree(void *pointer)
{
    return IN_CONTEXT(driver.cuMemFree((uintptr_t)pointer));
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream)
{
    return IN_CONTEXT(driver.cuMemFreeAsync((uintptr_t)pointer, stream));
}

cudaError_t cudaFreeHost(void *pointer)
{
    return IN_CONTEXT(driver.cuMemFreeHost(pointer));
}

cudaError_t cudaMemset(void *pointer, int value, size_t size)
{
    return IN_CONTEXT(driver.cuMemsetD8((uintptr_t)pointer, (unsigned char)value, size));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind)
{
    switch (kind) {
    case cudaMemcpyHostToDevice:
        return IN_CONTEXT(driver.cuMemcpyHtoD((uintptr_t)to, from, size));
    case cudaMemcpyDeviceToHost:
        return IN_CONTEXT(driver.cuMemcpyDtoH(to, (uintptr_t)from, size));
    case cudaMemcpyDeviceToDevice:
        return IN_CONTEXT(driver.cuMemcpyDtoD((uintptr_t)to, (uintptr_t)from, size));
    default:
        return IN_CONTEXT(driver.cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
    }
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
