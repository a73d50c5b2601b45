#include "interpose/alloc/capture.h"

#include "interpose/alloc/context.h"
#include "interpose/alloc/resting.h"
#include "interpose/alloc/trim.h"

#include <stdlib.h>

struct capture {
    struct capture *next;
    uintptr_t stream;
    const struct context *context;
    bool makes_graph;
};

GUARDED static struct capture *open_captures;

uintptr_t stream_identity(CUstream stream)
{
    static _Atomic uint64_t last_serial;
    if (stream != CU_STREAM_PER_THREAD)
        return (uintptr_t)stream;
    if (!this_thread.serial)
        this_thread.serial = ++last_serial;
    /* A real stream's handle is a pointer, and so has these bits clear. */
    return this_thread.serial << 2 | 3;
}

bool stream_may_be_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool capture_includes(CUstream stream)
{
    return state.captures && stream_may_be_capturing(stream);
}

CUresult capture_begin(struct call *call, CUstream stream, bool makes_graph)
{
    struct capture *capture = malloc(sizeof *capture);
    if (capture)
        *capture = (struct capture){.stream = stream_identity(stream),
                                    .context = context_of_stream(stream),
                                    .makes_graph = makes_graph};
    state_lock();
    /* No event can be recorded during a capture, so what rests could not be had back. */
    state.captures_coming++;
    resting_return_relocking(EVERY_DEVICE, true);
    resting_return_relocking(PINNED_MEMORY, true);
    state.captures_coming--;
    state.captures++;
    state_await(&state.capture_blockers, 0);
    state_unlock();
    CUresult result = call_retrying(call);
    state_lock();
    if (result != CUDA_SUCCESS) {
        state.captures--;
        free(capture);
    } else if (capture) {
        /* Without a record the capture counts as open for ever, which is slow but safe. */
        capture->next = open_captures;
        open_captures = capture;
    }
    state_unlock();
    return result;
}

LOCKED static void close_capture(struct capture **link)
{
    struct capture *capture = *link;
    *link = capture->next;
    state.captures--;
    free(capture);
}

bool capture_drop(CUstream stream)
{
    uintptr_t identity = stream_identity(stream);
    state_lock();
    struct capture **link = &open_captures;
    while (*link && (*link)->stream != identity)
        link = &(*link)->next;
    bool makes_graph = *link && (*link)->makes_graph;
    if (*link)
        close_capture(link);
    state_unlock();
    return makes_graph;
}

void capture_forget(const struct context *context)
{
    for (struct capture **link = &open_captures; *link;)
        if ((*link)->context == context)
            close_capture(link);
        else
            link = &(*link)->next;
}
