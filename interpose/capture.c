#include "interpose/capture.h"

#include "interpose/contexts.h"

#include <stdlib.h>

struct capture {
    struct capture *next;
    uintptr_t stream;
    const struct context *context;
};

static struct capture *open_captures;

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
    return driver.is_capturing(stream, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool capture_includes(CUstream stream)
{
    return books.captures && stream_may_be_capturing(stream);
}

CUresult capture_begin(struct call *call)
{
    struct capture *capture = malloc(sizeof *capture);
    if (capture)
        *capture = (struct capture){.stream = stream_identity(call_stream(call)),
                                    .context = context_of_stream(call_stream(call))};
    books_lock();
    books.captures++;
    books_await_zero(&books.holds);
    books_unlock();
    CUresult result = call_retrying(call);
    books_lock();
    if (result != CUDA_SUCCESS) {
        books.captures--;
        free(capture);
    } else if (capture) {
        /* Without a record the capture counts as open for ever, which is slow but safe. */
        capture->next = open_captures;
        open_captures = capture;
    }
    books_unlock();
    return result;
}

/* Locked. */
static void close_capture(struct capture **link)
{
    struct capture *capture = *link;
    *link = capture->next;
    books.captures--;
    free(capture);
}

void capture_drop(CUstream stream)
{
    uintptr_t identity = stream_identity(stream);
    books_lock();
    struct capture **link = &open_captures;
    while (*link && (*link)->stream != identity)
        link = &(*link)->next;
    if (*link)
        close_capture(link);
    books_unlock();
}

CUresult capture_end(struct call *call)
{
    CUresult result = call_driver(call);
    /* Some errors end the capture, and others leave it open. */
    if (result == CUDA_SUCCESS || !stream_may_be_capturing(call_stream(call)))
        capture_drop(call_stream(call));
    return result;
}

void capture_forget(const struct context *context)
{
    for (struct capture **link = &open_captures; *link;)
        if ((*link)->context == context)
            close_capture(link);
        else
            link = &(*link)->next;
}
