/* A stand-in for PyTorch's libc10 and libc10_cuda: a cache of segments that reports as theirs does.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { C10_CPU, C10_CUDA };

struct c10_device {
    int8_t type, index;
};

/* In libc10, where they count the calls that a profiler would hear. */
void report_usage(
    void *pointer, int64_t size, size_t allocated, size_t reserved,
    struct c10_device device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_failure(
    int64_t size, size_t allocated, size_t reserved,
    struct c10_device device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
int profiler_events(void);

/* In libc10_cuda. A failure empties the cache and tries once more, and then gives NULL. */
void *cache_allocate(size_t size);
void cache_free(void *tensor);
void cache_empty(void);
size_t cache_allocated(void);
/* While it is silent, it reports nothing. */
void cache_set_silent(bool is_silent);
/* As set_per_process_memory_fraction. */
void cache_set_cap(size_t bytes);
/* Allocates on a thread with no Python, as a backward pass does. */
void *cache_allocate_on_worker(size_t size);
/* Allocates a workspace, the first time. */
void blas_handle(void) __asm__("_ZN2at4cuda24getCurrentCUDABlasHandleEv");
