/* The records of contexts and devices. */
#ifndef INTERPOSE_CONTEXTS_H
#define INTERPOSE_CONTEXTS_H

#include "interpose/books.h"
#include "interpose/driver.h"

/* 0 if the context has gone, or the driver is too old to say. */
static inline unsigned long long driver_context_id(CUcontext handle)
{
    unsigned long long id;
    return driver.get_context_id(handle, &id) == CUDA_SUCCESS ? id : 0;
}

/* NULL if there is no record. This one needs no lock, and may be called with it. */
static inline struct context *context_find(CUcontext handle)
{
    struct context *context = handle ? books.contexts : NULL;
    while (context && context->handle != handle)
        context = context->next;
    return context;
}

/* Makes a record for a context that was created unseen. NULL if it is unusable. */
RARE struct context *context_adopt(CUcontext handle);

static inline struct context *context_of(CUcontext handle)
{
    struct context *context = context_find(handle);
    return context || !handle ? context : context_adopt(handle);
}

/* NULL if the thread has none, or it cannot be recorded; the driver then gives the verdict. */
static inline struct context *context_current(void)
{
    CUcontext handle;
    return driver.get_current(&handle) == CUDA_SUCCESS ? context_of(handle) : NULL;
}

struct context *context_of_stream(CUstream stream);

void context_open_green(struct CUgreenCtx_st *green, int device);

/* The context whose end releases what is allocated in this one: for a green context, the primary
 * one. NULL if there is no record. */
RARE struct context *context_owner(struct context *context);

/* Makes the calls that change a primary context's count take turns, as they do in the driver.
 * Otherwise a retain could start a new context before a release had learned that it ended the old.
 * False, and no turn to end, if there is no such device or this is a callback from the driver. */
bool primary_lock(int device);
void primary_unlock(int device);

/* Records a context that the program has made. NULL if that fails. */
struct context *context_open(CUcontext handle, int device, bool is_green);

/* Locked. */
void context_remove_visitor(struct context *host, CUcontext visitor);

/* Learns the device's capacity and sets its caps. False if there is no such device. */
bool device_prepare(int device);

#endif
