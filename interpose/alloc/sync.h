/* The wait that a pooled free owes: the driver's free waits for all work of the context, and
 * programs use it as a barrier. */
#pragma once

#include "interpose/state/state.h"

struct sync {
    enum {
        SYNC_ON_HOST,
        SYNC_BY_BARRIER,  /* on the GPU alone */
        SYNC_BY_REAL_FREE /* a real free of one byte does the waiting, and gives the verdict */
    } method;
    struct context *context;
    CUcontext handle;
    bool is_pinned;
    bool leads;      /* this thread synchronises; others that came before it share the result */
    uint64_t ticket; /* the first synchronisation that is late enough */
    bool has_failed;
    unsigned peer_count;
    CUcontext peers[MAX_PEERS];
};

LOCKED void sync_plan(struct sync *sync, const struct block *block);
CUresult sync_run(struct sync *sync);
LOCKED void sync_end(const struct sync *sync);

/* A barrier orders only this context's work. Call this before anything else gets to see its
 * memory, which earlier work may still be using. */
void sync_before_sharing(struct context *context);

/* Waits for all work of a context. Captures must be blocked. */
CUresult sync_context(CUcontext handle);

/* An event that follows all the context's work so far, or NULL. Captures must be blocked. */
CUevent sync_record_context(struct context *context, enum context_event which);
