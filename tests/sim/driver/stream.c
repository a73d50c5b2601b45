#include "stream.h"

#include "../cudasim.h"
#include "call.h"
#include "capture.h"
#include "context.h"
#include "device.h"
#include "region.h"

CUresult sim_stream_new(CUstream *result, CUcontext context, enum sim_role role)
{
    static uint64_t last_id;
    CUstream stream = sim_object_new(SIM_STREAM, sizeof *stream, context, sim_capture_abandon);
    if (!stream)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stream->id = ++last_id;
    stream->role = role;
    *result = stream;
    return CUDA_SUCCESS;
}

static CUresult find_per_thread(CUstream *result, CUcontext context)
{
    for (CUstream stream = sim_object_first(SIM_STREAM); stream; stream = sim_object_next(stream)) {
        if (stream->thread == sim_thread_id() && stream->object.owner == context) {
            *result = stream;
            return CUDA_SUCCESS;
        }
    }
    SIM_TRY(sim_stream_new(result, context, SIM_BLOCKING));
    (*result)->thread = sim_thread_id();
    return CUDA_SUCCESS;
}

static CUresult find_legacy(CUstream *result, CUcontext context)
{
    if (!context->legacy_stream)
        SIM_TRY(sim_stream_new(&context->legacy_stream, context, SIM_LEGACY));
    *result = context->legacy_stream;
    return CUDA_SUCCESS;
}

CUresult sim_stream_resolve_as(CUstream *stream, CUstream default_stream)
{
    CUstream handle = *stream ? *stream : default_stream;
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        SIM_TRY(sim_context_check(sim_current()));
        SIM_TRY(handle == CU_STREAM_LEGACY ? find_legacy(stream, sim_current())
                                           : find_per_thread(stream, sim_current()));
    } else {
        *stream = sim_object_find(handle, SIM_STREAM);
    }
    if (!*stream)
        return CUDA_ERROR_INVALID_HANDLE;
    return (*stream)->object.owner->root->fault;
}

CUresult sim_stream_submit(CUstream stream, const struct sim_work *work)
{
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return sim_capture_record(stream, work);
    if (stream->role == SIM_LEGACY)
        SIM_TRY(sim_capture_check_legacy_use(stream->object.owner));
    return sim_queue_submit(stream, work);
}

CUresult sim_stream_wait(CUstream stream)
{
    CUcontext root = stream->object.owner->root;
    sim_queue_wait(sim_mark_stream(stream));
    return root->fault;
}

static CUresult create_stream(CUstream *stream, unsigned flags)
{
    SIM_REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING);
    CUcontext root = sim_current()->root;
    if (root->streams >= CUDASIM_FREE_STREAMS + root->stream_bytes / CUDASIM_STREAM_BYTES) {
        SIM_TRY(sim_device_charge(root->device, SIM_PAGE));
        root->stream_bytes += SIM_PAGE;
    }
    root->streams++;
    return sim_stream_new(stream, sim_current(), flags ? SIM_NON_BLOCKING : SIM_BLOCKING);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    return create_stream(stream, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    SIM_ENTER(SIM_HEALTHY);
    (void)priority;
    return create_stream(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    if (sim_object_find(stream, SIM_STREAM) && stream->object.owner->root->streams)
        stream->object.owner->root->streams--;
    return sim_object_destroy(stream, SIM_STREAM);
}

/* ---- Events ---- */

static CUresult check_event(CUevent event)
{
    if (!sim_object_find(event, SIM_EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    return event->object.owner->root->fault;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(event && flags < 2 * CU_EVENT_INTERPROCESS);
    *event = sim_object_new(SIM_EVENT, sizeof **event, sim_current(), NULL);
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Any handle whose last byte is set opens as a new event. */
CUresult cuIpcOpenEventHandle(CUevent *event, CUipcEventHandle handle)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(event && handle.reserved[CU_IPC_HANDLE_SIZE - 1]);
    *event = sim_object_new(SIM_EVENT, sizeof **event, sim_current(), NULL);
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent event)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(check_event(event));
    sim_object_delete(event);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    SIM_ENTER(SIM_NO_CAPTURE);
    SIM_TRY(check_event(event));
    return sim_queue_reached(event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    SIM_ENTER(SIM_NO_CAPTURE);
    SIM_TRY(check_event(event));
    CUcontext root = event->object.owner->root;
    sim_queue_wait(event->mark);
    return root->fault;
}

static CUresult check_context_event(CUcontext context, CUevent event)
{
    /* An exported symbol cannot be hidden from dlsym, so an old driver refuses the call instead. */
    if (sim_settings()->version < 12050)
        return CUDA_ERROR_NOT_SUPPORTED;
    SIM_TRY(sim_context_check(context));
    SIM_TRY(check_event(event));
    return sim_capture_check_context(context);
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(check_context_event(context, event));
    if (event->object.owner->root != context->root)
        return CUDA_ERROR_INVALID_HANDLE;
    event->mark = sim_mark_context(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxWaitEvent(CUcontext context, CUevent event)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(check_context_event(context, event));
    if (!context->barrier_stream)
        SIM_TRY(sim_stream_new(&context->barrier_stream, context, SIM_BARRIER));
    return sim_queue_submit(context->barrier_stream, &(struct sim_work){.after = event->mark});
}
