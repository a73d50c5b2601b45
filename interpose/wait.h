/* The wait that a pooled free owes: the driver's free waits for all work of the context, and
 * programs use it as a barrier. wait_plan and wait_end are locked; wait_run, between them, is not.
 */
#ifndef INTERPOSE_WAIT_H
#define INTERPOSE_WAIT_H

#include "interpose/books.h"

struct wait {
    enum {
        WAIT_SYNCHRONIZE,
        WAIT_BARRIER, /* on the GPU alone */
        WAIT_BORROWED /* a real free of one byte does the waiting, and gives the verdict */
    } way;
    struct context *context;
    CUcontext handle;
    bool is_pinned;
    bool leads;      /* this thread synchronises; others that came before it share the result */
    uint64_t ticket; /* the first synchronisation that is late enough */
    bool has_failed_to_wait;
    unsigned visitor_count;
    CUcontext visitors[MOST_VISITORS];
};

void wait_plan(struct wait *wait, const struct block *block);
CUresult wait_run(struct wait *wait);
void wait_end(const struct wait *wait);

/* A barrier orders only this context's work. Call this before anything else gets to see its
 * memory, which earlier work may still be using. */
void wait_before_sharing(struct context *context);

#endif
