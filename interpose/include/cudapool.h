/* libcudapool's C API (C99). Link with -lcudapool, or preload the library and look these names
 * up. Every function may be called from any thread, and needs no CUDA header. */
#ifndef CUDAPOOL_H
#define CUDAPOOL_H

#include <stddef.h>
#include <stdint.h>

#define CUDAPOOL_VERSION "0.2.0"

#ifdef __cplusplus
extern "C" {
#endif

/* Zero is success. Other values are CUDA driver codes (CUresult); these are the usual ones. */
typedef int cudapool_status;
enum {
    CUDAPOOL_SUCCESS = 0,
    CUDAPOOL_ERROR_INVALID_VALUE = 1,
    CUDAPOOL_ERROR_OUT_OF_MEMORY = 2,
    CUDAPOOL_ERROR_NOT_INITIALIZED = 3, /* no driver, or a child forked after CUDA started */
    CUDAPOOL_ERROR_CANNOT_WRITE = 304,  /* errno says why */
    CUDAPOOL_ERROR_NOT_FOUND = 500,
    CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED = 900
};

typedef enum cudapool_kind {
    CUDAPOOL_KIND_DEVICE,
    CUDAPOOL_KIND_MANAGED,
    CUDAPOOL_KIND_PINNED,
    CUDAPOOL_KIND_ASYNC,
    CUDAPOOL_KIND_VMM,
    CUDAPOOL_KIND_ARRAY,
    CUDAPOOL_KIND_GL
} cudapool_kind;

/* The version of the loaded library; CUDAPOOL_VERSION is that of this header. */
const char *cudapool_version(void);

/* A static description of any status. */
const char *cudapool_status_string(cudapool_status status);

/* ---- Statistics ---- */

typedef struct cudapool_stats {
    uint64_t allocations;
    uint64_t frees;
    uint64_t live_blocks;
    uint64_t live_bytes; /* as requested */
    uint64_t peak_bytes;
    /* The pool behind this kind; zero if it has none. All devices share the pinned pool. */
    uint64_t reserved_bytes;
    uint64_t peak_reserved_bytes;
    uint64_t idle_bytes;
    uint64_t pool_hits;
    uint64_t driver_allocations;
} cudapool_stats;

cudapool_status cudapool_get_stats(cudapool_kind kind, int device, cudapool_stats *stats);

/* Lowers every peak of the device to what is held now, here and in the report. */
cudapool_status cudapool_reset_peak(int device);

/* Returns the device's idle slabs, and idle pinned slabs, to the driver. Waits for the GPU.
 * released_bytes may be NULL. */
cudapool_status cudapool_trim(int device, uint64_t *released_bytes);

typedef enum cudapool_format { CUDAPOOL_FORMAT_TEXT, CUDAPOOL_FORMAT_JSON } cudapool_format;

/* Reports on the process as it is now. path is a file, "stdout" or "stderr"; NULL is "stderr". */
cudapool_status cudapool_write_report(const char *path, cudapool_format format);

/* ---- Blocks ---- */

typedef struct cudapool_block {
    void *base;
    size_t size;
    cudapool_kind kind;
    int device;
} cudapool_block;

/* Finds the live block that holds pointer, or returns CUDAPOOL_ERROR_NOT_FOUND. */
cudapool_status cudapool_lookup(const void *pointer, cudapool_block *block);

/* ---- Scopes ---- */

/* Until the matching pop, the report files this thread's allocations under name, which is copied.
 * Nested scopes read "outer/inner". */
cudapool_status cudapool_scope_push(const char *name);
cudapool_status cudapool_scope_pop(void);

/* ---- Observers ---- */

typedef enum cudapool_event { CUDAPOOL_EVENT_ALLOCATE, CUDAPOOL_EVENT_FREE } cudapool_event;

/* Called on the thread that allocates or frees device, managed, pinned or stream-ordered memory,
 * with no lock held. A free is announced while the block is still valid. An observer may call
 * CUDA; what it allocates is not announced. */
typedef void (*cudapool_observer)(cudapool_event event, const cudapool_block *block, void *user);

/* At most 16 at a time. */
cudapool_status cudapool_add_observer(cudapool_observer observer, void *user);

/* Returns once no other thread is inside the observer, unless called from an observer. */
cudapool_status cudapool_remove_observer(cudapool_observer observer, void *user);

/* ---- Stream-ordered allocation ---- */

/* cudaStream_t and CUstream. NULL is the legacy default stream; name the per-thread one with
 * cudaStreamPerThread. */
typedef struct CUstream_st *cudapool_stream;

/* Device memory that work queued on stream from now on may use. alignment is 0 or a power of two
 * up to 2 MiB; blocks are always aligned to 512. Size 0 gives NULL. The default streams need a
 * current context (any runtime call that touches the device makes one); without it, device 0's
 * primary context is made current, as the runtime would.
 * On a capturing stream the graph owns the memory, as with cudaMallocAsync. */
cudapool_status cudapool_malloc_async(void **pointer, size_t size, size_t alignment,
                                      cudapool_stream stream);

/* Frees once the work queued on stream so far is done, without blocking. On a capturing stream
 * only the graph's own memory can be freed: any other block stays allocated, the capture stays
 * valid, and the result is CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED. */
cudapool_status cudapool_free_async(void *pointer, cudapool_stream stream);

/* ---- For cudapool_arena.cuh ---- */

/* Lists a sub-allocator in the report. Notes with the same name, device and capacity share a
 * row, which keeps the highest mark. */
cudapool_status cudapool_note_arena(const char *name, int device, size_t capacity,
                                    size_t high_water);

#ifdef __cplusplus
}
#endif

#endif
