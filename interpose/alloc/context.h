/* The records of contexts and devices. */
#pragma once

#include "interpose/driver/driver.h"
#include "interpose/state/state.h"

/* NULL if there is no record. This one needs no lock, and may be called with it. */
static inline struct context *context_find(CUcontext handle)
{
    struct context *context = handle ? state.contexts : NULL;
    while (context && context->handle != handle)
        context = context->next;
    return context;
}

/* Makes a record for a context that was created unseen. NULL if it is unusable. */
NOINLINE struct context *context_adopt(CUcontext handle);

static inline struct context *context_of(CUcontext handle)
{
    struct context *context = context_find(handle);
    return context || !handle ? context : context_adopt(handle);
}

/* NULL if the thread has none, or it cannot be recorded; the driver then gives the verdict. */
static inline struct context *context_current(void)
{
    CUcontext handle;
    return driver.cuCtxGetCurrent(&handle) == CUDA_SUCCESS ? context_of(handle) : NULL;
}

struct context *context_of_stream(CUstream stream);

void context_open_green(struct CUgreenCtx_st *green, int device);

/* The context whose end releases what is allocated in this one: for a green context, the primary
 * one. NULL if there is no record. */
NOINLINE struct context *context_owner(struct context *context);

/* Records a context that the program has made. NULL if that fails. */
struct context *context_open(CUcontext handle, int device, bool is_green);

LOCKED void context_remove_peer(struct context *host, CUcontext peer);

/* Learns the device's capacity and sets its caps. False if there is no such device. */
bool device_prepare(int device);
