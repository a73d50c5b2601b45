/* Streams and events. */
#ifndef SIM_STREAM_H
#define SIM_STREAM_H

#include "object.h"
#include "queue.h"

/* Files whose calls take a stream are compiled twice; cuda.h names the second set _ptds or _ptsz.
 */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define SIM_DEFAULT_STREAM CU_STREAM_PER_THREAD
#else
#define SIM_DEFAULT_STREAM CU_STREAM_LEGACY
#endif

/* The symbol of a call that cuda.h renames to a later version, or is too old to declare. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define SIM_STREAMED_SYMBOL(name) __asm__(name "_ptsz")
#else
#define SIM_STREAMED_SYMBOL(name) __asm__(name)
#endif

enum sim_role {
    SIM_LEGACY,
    SIM_BLOCKING,
    SIM_NON_BLOCKING,
    SIM_BARRIER /* carries cuCtxWaitEvent: all later work of the context comes after it */
};

struct CUstream_st {
    struct sim_object object;
    uint64_t id;
    enum sim_role role;
    uint64_t thread; /* whose per-thread default stream this is, or 0 */
    CUstreamCaptureStatus capture;
    CUstreamCaptureMode capture_mode;
    uint64_t capture_thread;
    CUgraph graph;
};

struct CUevent_st {
    struct sim_object object;
    struct sim_mark mark;
};

CUresult sim_stream_new(CUstream *stream, CUcontext context, enum sim_role role);

/* Replaces a handle, which may name a default stream, by the stream itself. Fails if the stream's
 * context has a sticky fault. */
CUresult sim_stream_resolve_as(CUstream *stream, CUstream default_stream);
#define sim_stream_resolve(stream) sim_stream_resolve_as(stream, SIM_DEFAULT_STREAM)

/* Queues work, or records it if the stream is capturing. */
CUresult sim_stream_submit(CUstream stream, const struct sim_work *work);

/* Drops the lock while it waits. Returns the context's sticky fault. */
CUresult sim_stream_wait(CUstream stream);

#endif
