#include "interpose/alloc/stream_free.h"

#include "interpose/alloc/context.h"

#include <stdlib.h>
#include <utlist.h>

enum { MAX_PENDING_QUERIES = 4 };

/* A context and its generation: a reference that knows when the context has gone. */
struct context_ref {
    const struct context *context;
    uint64_t generation;
};

struct pending_free {
    struct pending_free *prev, *next;
    CUevent event;
    struct range *range;
    struct context_ref event_owner, range_owner;
    int device;
    uint64_t number, address, size, serial;
    uint16_t flags;
    bool is_complete;  /* and off the list */
    unsigned checkers; /* threads that are asking the driver about event; the last one frees it */
};

GUARDED static uint64_t last_number;

LOCKED static struct context_ref ref_of(const struct context *context)
{
    return (struct context_ref){context, context->generation};
}

LOCKED static bool lasts(struct context_ref ref)
{
    return ref.context && ref.context->generation == ref.generation;
}

struct pending_free *stream_free_prepare(CUstream stream, CUresult *error)
{
    struct context *context = context_of_stream(stream);
    struct pending_free *pending = context ? calloc(1, sizeof *pending) : NULL;
    *error = CUDA_ERROR_OUT_OF_MEMORY;
    if (!pending)
        return NULL;
    bool pushed;
    int mode = driver_relax();
    *error = driver_enter(context->handle, &pushed);
    if (*error == CUDA_SUCCESS)
        *error = driver.cuEventCreate(&pending->event, CU_EVENT_DISABLE_TIMING);
    if (*error == CUDA_SUCCESS && (*error = driver.cuEventRecord(pending->event, stream)))
        driver.cuEventDestroy_v2(pending->event);
    driver_leave(pushed);
    driver_restore(mode);
    if (*error != CUDA_SUCCESS) {
        free(pending);
        return NULL;
    }
    state_lock();
    pending->event_owner = ref_of(context);
    state_unlock();
    return pending;
}

void stream_free_add(struct pending_free *pending, const struct block *block)
{
    if (block && block->range) {
        pending->range = block->range;
        pending->range_owner = ref_of(block_context(block));
        pending->device = block_context(block)->device;
        pending->address = block->key;
        pending->size = block->size;
        pending->serial = block->serial;
        pending->flags = block->flags;
    }
    pending->number = ++last_number;
    DL_APPEND(state.pending_frees, pending);
}

LOCKED static CUresult ask_driver_relocking(const struct pending_free *pending,
                                            CUresult (*ask)(CUevent))
{
    state_await_teardowns();
    if (!lasts(pending->event_owner))
        return CUDA_SUCCESS;
    state_begin_foreign_call();
    state_unlock();
    int mode = driver_relax();
    CUresult result = ask(pending->event);
    driver_restore(mode);
    state_lock();
    state_end_foreign_call();
    return result;
}

/* False if the stream has yet to get there. The free stays on
 * the list until then, so that other threads still find its block, and can wait for it too. */
LOCKED static bool complete_relocking(struct pending_free *pending)
{
    pending->checkers++;
    CUresult result = ask_driver_relocking(pending, driver.cuEventQuery);
    if (result != CUDA_ERROR_NOT_READY && !pending->is_complete) {
        pending->is_complete = true;
        DL_DELETE(state.pending_frees, pending);
        if (lasts(pending->range_owner))
            range_free(pending->range, pending->flags & BLOCK_EXPORTED || result != CUDA_SUCCESS);
    }
    bool is_complete = pending->is_complete;
    if (!--pending->checkers && is_complete) {
        ask_driver_relocking(pending, driver.cuEventDestroy_v2);
        free(pending);
    }
    return is_complete;
}

void stream_free_poll_relocking(void)
{
    const struct pending_free *first_not_ready = NULL;
    for (int not_ready = 0; state.pending_frees && state.pending_frees != first_not_ready &&
                            not_ready < MAX_PENDING_QUERIES;) {
        struct pending_free *pending = state.pending_frees;
        if (complete_relocking(pending))
            continue;
        DL_DELETE(state.pending_frees, pending);
        DL_APPEND(state.pending_frees, pending);
        if (!not_ready++)
            first_not_ready = pending;
    }
}

/* Frees that come later are left, or a busy thread could keep this one here for ever. */
static void drain(int device, const struct context *event_owner)
{
    state_lock();
    uint64_t last = last_number;
    for (struct pending_free *pending = state.pending_frees; pending;) {
        if (pending->number > last || (device != EVERY_DEVICE && pending->device != device) ||
            (event_owner && pending->event_owner.context != event_owner)) {
            pending = pending->next;
            continue;
        }
        /* Waiting inside the driver would hold up the end of every context. */
        if (!complete_relocking(pending))
            lock_pause(&state_mutex);
        pending = state.pending_frees;
    }
    state_unlock();
}

void stream_free_drain(int device)
{
    drain(device, NULL);
}

void stream_free_drain_streams_of(const struct context *context)
{
    drain(EVERY_DEVICE, context);
}

void stream_free_locate(uint64_t address, struct location *location)
{
    state_lock();
    struct pending_free *pending = state.pending_frees;
    while (pending && !(address - pending->address < pending->size && lasts(pending->range_owner)))
        pending = pending->next;
    if (pending && !complete_relocking(pending)) {
        location->in_block = location->is_leaving = true;
        location->base = pending->address;
        location->size = pending->size;
        location->serial = pending->serial;
        location->flags = pending->flags;
    }
    state_unlock();
}
