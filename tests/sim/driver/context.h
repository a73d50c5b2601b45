/* Contexts. Their records are never freed, so a stale CUcontext can be recognised, and a new
 * context gets the value of an old one as it does from the real driver. */
#ifndef SIM_CONTEXT_H
#define SIM_CONTEXT_H

#include <cuda.h>
#include <stdbool.h>

struct CUctx_st {
    bool alive;
    CUdevice device;
    unsigned flags;
    unsigned long long id;
    CUcontext root; /* itself, or the primary context behind a green one; owns memory and faults */
    int retains;    /* of a primary context */
    int attachments;
    CUresult fault;
    uint64_t visitors;  /* a bit for each context with peer access to this one */
    int frees_waiting;  /* a capture cannot begin meanwhile */
    size_t stack_bytes; /* device memory held for kernel stacks */
    size_t stack_limit;
    size_t heap_limit, heap_bytes; /* the heap is taken by the next launch */
    size_t streams, stream_bytes;  /* the memory stays when streams go */
    CUstream legacy_stream;
    CUstream barrier_stream;
};

CUcontext sim_current(void);
CUresult sim_context_check(CUcontext context);
CUresult sim_context_start_green(CUcontext *context, CUdevice device);
void sim_context_end_green(CUcontext context);

/* The wait of a free: all work of the context and of its visitors. Returns its sticky fault. */
CUresult sim_context_wait_for_users(CUcontext context);

/* Grows the context's stack memory to at least `bytes`. */
CUresult sim_context_reserve_stack(CUcontext context, size_t bytes);

#endif
