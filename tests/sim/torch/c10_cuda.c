/* A segment holds one tensor at a time, and is reused for any that rounds to its size. */
#include "c10.h"

#include <cuda.h>
#include <pthread.h>

enum { SEGMENTS = 4096, GRANULE = 2 << 20, WORKSPACE = 8 << 20 };

static const struct c10_device gpu = {C10_CUDA, 0};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct segment {
    CUdeviceptr address;
    size_t size, used;
} segments[SEGMENTS];
static int count;
static size_t allocated, reserved, cap = SIZE_MAX;
static bool silent;

static void release_unused(void)
{
    for (int i = count - 1; i >= 0; i--)
        if (!segments[i].used) {
            cuMemFree(segments[i].address);
            reserved -= segments[i].size;
            segments[i] = segments[--count];
        }
}

static struct segment *find_or_add(size_t size)
{
    for (int i = 0; i < count; i++)
        if (!segments[i].used && segments[i].size == size)
            return &segments[i];
    CUcontext context;
    CUdeviceptr address;
    if (count == SEGMENTS || reserved + size > cap || cuInit(0) ||
        cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc(&address, size))
        return NULL;
    reserved += size;
    segments[count] = (struct segment){address, size, 0};
    return &segments[count++];
}

void *cache_allocate(size_t size)
{
    size_t rounded = (size + GRANULE - 1) / GRANULE * GRANULE;
    pthread_mutex_lock(&mutex);
    struct segment *segment = find_or_add(rounded);
    if (!segment) {
        release_unused();
        segment = find_or_add(rounded);
    }
    void *tensor = segment ? (void *)segment->address : NULL;
    if (segment)
        allocated += segment->used = size;
    if (!silent && tensor)
        report_usage(tensor, (int64_t)size, allocated, reserved, gpu);
    else if (!silent)
        report_failure((int64_t)size, allocated, reserved, gpu);
    pthread_mutex_unlock(&mutex);
    return tensor;
}

void cache_free(void *tensor)
{
    pthread_mutex_lock(&mutex);
    struct segment *segment = segments;
    while (segment->address != (CUdeviceptr)tensor)
        segment++;
    allocated -= segment->used;
    if (!silent)
        report_usage(tensor, -(int64_t)segment->used, allocated, reserved, gpu);
    segment->used = 0;
    pthread_mutex_unlock(&mutex);
}

void cache_empty(void)
{
    pthread_mutex_lock(&mutex);
    release_unused();
    pthread_mutex_unlock(&mutex);
}

size_t cache_allocated(void)
{
    return allocated;
}

void cache_set_silent(bool is_silent)
{
    silent = is_silent;
}

void cache_set_cap(size_t bytes)
{
    cap = bytes;
}

static void *work(void *size)
{
    return cache_allocate((size_t)size);
}

void *cache_allocate_on_worker(size_t size)
{
    pthread_t worker;
    void *tensor = NULL;
    if (!pthread_create(&worker, NULL, work, (void *)size))
        pthread_join(worker, &tensor);
    return tensor;
}

void blas_handle(void)
{
    static void *workspace;
    if (!workspace)
        workspace = cache_allocate(WORKSPACE);
}
