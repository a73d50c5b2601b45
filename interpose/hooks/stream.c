#include "interpose/alloc/capture.h"
#include "interpose/alloc/own_work.h"
#include "interpose/alloc/stream_pool.h"
#include "interpose/driver/driver.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/object.h"

CUresult hook_capture_begin(struct call *call)
{
    return capture_begin(call, call_stream(call), !call->hook->first);
}

CUresult hook_capture_end(struct call *call)
{
    CUresult result = driver_call(call);
    /* Some errors end the capture, and others leave it open. */
    bool has_ended = result == CUDA_SUCCESS || !stream_may_be_capturing(call_stream(call));
    const CUgraph *graph = (const void *)call_argument(call, call->hook->first);
    if (has_ended && capture_drop(call_stream(call)) && result == CUDA_SUCCESS && graph)
        object_count(KIND_GRAPH, (uintptr_t)*graph, 0);
    return result;
}

CUresult hook_stream_destroy(struct call *call)
{
    CUstream stream = call_stream(call);
    stream_pool_end(stream);
    own_work_end_stream(stream);
    bool was_capturing = capture_includes(stream);
    CUresult result = hook_destroy(call);
    if (result == CUDA_SUCCESS && was_capturing)
        capture_drop(stream);
    return result;
}
