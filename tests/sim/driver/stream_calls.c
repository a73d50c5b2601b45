/* Calls that take a stream, other than copies, memsets and allocation. Compiled twice. */
#include "call.h"
#include "capture.h"
#include "context.h"
#include "kernel.h"
#include "stream.h"

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(context);
    SIM_TRY(sim_stream_resolve(&stream));
    *context = stream->object.owner;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext *context, CUgreenCtx *green)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    CUcontext owner = stream->object.owner;
    if (context)
        *context = owner->root;
    if (green)
        *green = owner == owner->root ? NULL : (CUgreenCtx)owner;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(id);
    SIM_TRY(sim_stream_resolve(&stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(flags);
    SIM_TRY(sim_stream_resolve(&stream));
    *flags = stream->role == SIM_NON_BLOCKING ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
    return CUDA_SUCCESS;
}

static CUresult prepare_to_observe(CUstream *stream)
{
    SIM_TRY(sim_stream_resolve(stream));
    if ((*stream)->capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        (*stream)->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    SIM_TRY(sim_capture_check_unsafe_call());
    /* Empty work makes the legacy stream take on the blocking streams' pending work. */
    bool legacy = (*stream)->role == SIM_LEGACY;
    return legacy ? sim_stream_submit(*stream, &(struct sim_work){0}) : CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(prepare_to_observe(&stream));
    return sim_queue_reached(sim_mark_stream(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(prepare_to_observe(&stream));
    return sim_stream_wait(stream);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    if (!sim_object_find(event, SIM_EVENT) ||
        event->object.owner->root != stream->object.owner->root)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return CUDA_SUCCESS;
    SIM_TRY(sim_stream_submit(stream, &(struct sim_work){0}));
    event->mark = sim_mark_stream(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(flags <= CU_EVENT_WAIT_EXTERNAL);
    SIM_TRY(sim_stream_resolve(&stream));
    if (!sim_object_find(event, SIM_EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    return sim_stream_submit(stream, &(struct sim_work){.after = event->mark});
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_capture_begin(stream, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_capture_end(stream, graph);
}

/* The nodes go to a new graph. */
CUresult cuStreamBeginRecaptureToGraph_v1(CUstream, CUstreamCaptureMode, CUgraph, void *, void *)
    SIM_STREAMED_SYMBOL("cuStreamBeginRecaptureToGraph");
CUresult cuStreamBeginRecaptureToGraph_v1(CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
                                          void *callback, void *user)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(graph, SIM_GRAPH) && (callback || !user));
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_capture_begin(stream, mode);
}

/* Modelled as a relaxed capture whose graph is dropped. */
CUresult cuStreamBeginCaptureToCig_v1(CUstream, void *)
    SIM_STREAMED_SYMBOL("cuStreamBeginCaptureToCig");
CUresult cuStreamBeginCaptureToCig_v1(CUstream stream, void *parameters)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(parameters);
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_capture_begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

CUresult cuStreamEndCaptureToCig_v1(CUstream) SIM_STREAMED_SYMBOL("cuStreamEndCaptureToCig");
CUresult cuStreamEndCaptureToCig_v1(CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_capture_end(stream, NULL);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(status);
    SIM_TRY(sim_stream_resolve(&stream));
    *status = stream->capture;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_graph_launch(executable, stream);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    SIM_ENTER(SIM_DRIVER);
    (void)shared_bytes;
    SIM_TRY(sim_stream_resolve(&stream));
    SIM_REQUIRE(grid_x && grid_y && grid_z && block_x && block_y && block_z && !extra);
    return sim_kernel_launch(function, stream, parameters);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(config && !extra);
    CUstream stream = config->hStream;
    SIM_TRY(sim_stream_resolve(&stream));
    return sim_kernel_launch(function, stream, parameters);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *user)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(function);
    SIM_TRY(sim_stream_resolve(&stream));
    struct sim_work work = {.host_function = function, .arguments = {(uintptr_t)user}};
    return sim_stream_submit(stream, &work);
}
