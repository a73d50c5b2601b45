/* The few CUDA runtime calls that are exported too. They forward to the runtime that their caller
 * would have bound, and count only what never passed a driver hook. */
#include "interpose/alloc/free.h"
#include "interpose/base/options.h"
#include "interpose/driver/gl_query.h"
#include "interpose/entry/cudart_binding.h"
#include "interpose/hooks/gl.h"
#include "interpose/hooks/hooks.h"
#include "interpose/session/session.h"
#include "interpose/state/entry_guard.h"
#include "report/io/log.h"
#include "tracker/stacks/capture.h"

#include <driver_types.h>

#define CALLER __builtin_extract_return_addr(__builtin_return_address(0))

/* Set once a runtime has reached the driver by a route of its own. */
static atomic_bool any_bypassed;

struct forwarded {
    enum runtime_call call;
    const void *caller;
    cudaError_t result;
    bool bypassed; /* no driver hook saw it, and the library is at work */
};

static ALWAYS_INLINE struct forwarded forward(enum runtime_call call, const void *caller,
                                              uintptr_t a1, uintptr_t a2, uintptr_t a3,
                                              uintptr_t a4)
{
    struct forwarded done = {call, caller, cudaErrorInitializationError, false};
    cudaError_t (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t) =
        runtime_find(call, caller);
    if (function) {
        unsigned passes = this_thread.hook_entries;
        done.result = function(a1, a2, a3, a4);
        done.bypassed = passes == this_thread.hook_entries;
    }
    return done;
}

static bool should_count(const struct forwarded *done)
{
    if (!done->bypassed || done->result != cudaSuccess)
        return false;
    ENTRY_GUARD(false);
    session_read_options();
    return options.mode != MODE_OFF;
}

static void count_allocation(const struct forwarded *done, uint64_t key, struct request request)
{
    ENTRY_GUARD();
    session_begin();
    coverage_note_gap("a CUDA runtime reached the driver by a route that cannot be hooked");
    if (!atomic_exchange(&any_bypassed, true)) {
        log_remember("that runtime's cudaMalloc and GL calls are counted, but not pooled or "
                     "limited");
        trim_idle(EVERY_DEVICE);
    }
    cudaError_t (*get_device)(int *) = runtime_find(RUNTIME_GET_DEVICE, done->caller);
    if (!get_device || get_device(&request.device) != cudaSuccess)
        request.device = 0;
    request.stack = stack_capture();
    if (request.device < MAX_DEVICES)
        block_add_unpooled(key, &request);
}

/* A free that comes after the runtime has unloaded is still no leak. */
static cudaError_t count_release(struct forwarded done, uint64_t key, uint64_t serial)
{
    bool too_late = done.result == cudaErrorCudartUnloading;
    if (done.bypassed && key && process_is_tracked && (too_late || (serial && !done.result))) {
        ENTRY_GUARD(done.result);
        free_record(key, serial);
    }
    return done.result;
}

/* The record to end if the call succeeds; by then its key may be another's. */
static uint64_t serial_before(uint64_t key)
{
    return any_bypassed && !entry_is_barred() ? block_serial_of(key) : 0;
}

EXPORT cudaError_t cudaMalloc(void **pointer, size_t size);
cudaError_t cudaMalloc(void **pointer, size_t size)
{
    struct forwarded done = forward(RUNTIME_cudaMalloc, CALLER, (uintptr_t)pointer, size, 0, 0);
    if (size && should_count(&done))
        count_allocation(&done, (uintptr_t)*pointer,
                         (struct request){.kind = KIND_DEVICE, .size = size});
    return done.result;
}

EXPORT cudaError_t cudaFree(void *pointer);
cudaError_t cudaFree(void *pointer)
{
    uint64_t key = (uintptr_t)pointer, serial = serial_before(key);
    /* Such a runtime would hand a pooled pointer to the real free. */
    if (serial && block_locate(key).in_slab) {
        ENTRY_GUARD((cudaError_t)entry_skip_free());
        return (cudaError_t)hook_free(&(struct call){&hooks[HOOK_MemFree_v2], {key}});
    }
    return count_release(forward(RUNTIME_cudaFree, CALLER, key, 0, 0, 0), key, serial);
}

EXPORT cudaError_t cudaGLRegisterBufferObject(unsigned buffer);
cudaError_t cudaGLRegisterBufferObject(unsigned buffer)
{
    struct forwarded done = forward(RUNTIME_cudaGLRegisterBufferObject, CALLER, buffer, 0, 0, 0);
    if (should_count(&done))
        count_allocation(&done, gl_legacy_key(buffer), gl_request(buffer, GL_TARGET_BUFFER));
    return done.result;
}

EXPORT cudaError_t cudaGLUnregisterBufferObject(unsigned buffer);
cudaError_t cudaGLUnregisterBufferObject(unsigned buffer)
{
    uint64_t key = any_bypassed && !entry_is_barred() ? gl_find_legacy(buffer) : 0;
    uint64_t serial = serial_before(key);
    return count_release(forward(RUNTIME_cudaGLUnregisterBufferObject, CALLER, buffer, 0, 0, 0),
                         key, serial);
}

EXPORT cudaError_t cudaGraphicsGLRegisterBuffer(void **resource, unsigned buffer, unsigned flags);
cudaError_t cudaGraphicsGLRegisterBuffer(void **resource, unsigned buffer, unsigned flags)
{
    struct forwarded done = forward(RUNTIME_cudaGraphicsGLRegisterBuffer, CALLER,
                                    (uintptr_t)resource, buffer, flags, 0);
    if (should_count(&done))
        count_allocation(&done, key_of(KEY_GL_RESOURCE, (uintptr_t)*resource),
                         gl_request(buffer, GL_TARGET_BUFFER));
    return done.result;
}

EXPORT cudaError_t cudaGraphicsGLRegisterImage(void **resource, unsigned image, unsigned target,
                                               unsigned flags);
cudaError_t cudaGraphicsGLRegisterImage(void **resource, unsigned image, unsigned target,
                                        unsigned flags)
{
    struct forwarded done = forward(RUNTIME_cudaGraphicsGLRegisterImage, CALLER,
                                    (uintptr_t)resource, image, target, flags);
    if (should_count(&done))
        count_allocation(&done, key_of(KEY_GL_RESOURCE, (uintptr_t)*resource),
                         gl_request(image, target));
    return done.result;
}

EXPORT cudaError_t cudaGraphicsUnregisterResource(void *resource);
cudaError_t cudaGraphicsUnregisterResource(void *resource)
{
    uint64_t key = key_of(KEY_GL_RESOURCE, (uintptr_t)resource), serial = serial_before(key);
    return count_release(
        forward(RUNTIME_cudaGraphicsUnregisterResource, CALLER, (uintptr_t)resource, 0, 0, 0), key,
        serial);
}
