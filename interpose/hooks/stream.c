#include "interpose/alloc/capture.h"
#include "interpose/alloc/stream_pool.h"
#include "interpose/driver/driver.h"
#include "interpose/hooks/hooks.h"

CUresult hook_capture_begin(struct call *call)
{
    return capture_begin(call, call_stream(call));
}

CUresult hook_capture_end(struct call *call)
{
    CUresult result = driver_call(call);
    /* Some errors end the capture, and others leave it open. */
    if (result == CUDA_SUCCESS || !stream_may_be_capturing(call_stream(call)))
        capture_drop(call_stream(call));
    return result;
}

CUresult hook_stream_destroy(struct call *call)
{
    CUstream stream = call_stream(call);
    stream_pool_end(stream);
    bool was_capturing = capture_includes(stream);
    CUresult result = driver_call(call);
    if (result == CUDA_SUCCESS && was_capturing)
        capture_drop(stream);
    return result;
}
