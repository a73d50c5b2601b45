#include "interpose/alloc/own_work.h"

#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/state/objects.h"

#include <string.h>

atomic_bool own_work_is_concurrent;

static void note_first(CUstream stream)
{
    static _Atomic CUstream first;
    CUstream seen = NULL;
    this_thread.has_submitted = true;
    if (!atomic_compare_exchange_strong(&first, &seen, stream) &&
        (seen != stream || stream == CU_STREAM_PER_THREAD))
        own_work_is_concurrent = true;
}

/* The latest goes first. */
void own_work_add(CUstream stream)
{
    void **streams = this_thread.streams;
    unsigned count = this_thread.stream_count, at = 0;
    if (!this_thread.has_submitted)
        note_first(stream);
    while (at < count && at < OWN_STREAMS && streams[at] != stream)
        at++;
    if (at >= count || at == OWN_STREAMS)
        this_thread.stream_count += count <= OWN_STREAMS;
    if (at < OWN_STREAMS)
        streams[at] = streams[0];
    streams[0] = stream;
}

struct pinning {
    void **streams;
    unsigned count;
    bool is_pinned;
};

LOCKED static struct block *record_of(void *stream)
{
    return object_under(object_key(KIND_STREAM, (uintptr_t)stream));
}

/* Keeps the streams from being destroyed, and captures from beginning. */
LOCKED static void pin(void *data)
{
    struct pinning *pinning = data;
    for (unsigned i = 0; i < pinning->count; i++)
        if (!stream_is_default(pinning->streams[i]) && !record_of(pinning->streams[i]))
            return;
    pinning->is_pinned = !state.teardowns && capture_block();
    for (unsigned i = 0; pinning->is_pinned && i < pinning->count; i++)
        if (!stream_is_default(pinning->streams[i]))
            record_of(pinning->streams[i])->extra_references++;
    if (pinning->is_pinned)
        state_begin_foreign_call();
}

LOCKED static void unpin(void *data)
{
    const struct pinning *pinning = data;
    for (unsigned i = 0; i < pinning->count; i++) {
        struct block *record = record_of(pinning->streams[i]);
        if (record && record->extra_references)
            record->extra_references--;
    }
    state_end_foreign_call();
    capture_unblock();
}

bool own_work_is_done(bool may_wait)
{
    void *streams[OWN_STREAMS];
    struct pinning pinning = {streams, this_thread.stream_count, false};
    if (!pinning.count || pinning.count > OWN_STREAMS)
        return !pinning.count;
    memcpy(streams, this_thread.streams, sizeof streams);
    state_combine(pin, &pinning);
    if (!pinning.is_pinned)
        return false;
    CUresult result = CUDA_SUCCESS;
    /* A query first, since a synchronisation also empties the driver's pools. */
    for (unsigned i = 0; result == CUDA_SUCCESS && i < pinning.count; i++)
        if ((result = driver.cuStreamQuery(streams[i])) == CUDA_ERROR_NOT_READY && may_wait)
            result = driver.cuStreamSynchronize(streams[i]);
    state_combine(unpin, &pinning);
    if (result == CUDA_SUCCESS)
        own_work_clear();
    return result == CUDA_SUCCESS;
}

void own_work_end_stream(CUstream stream)
{
    unsigned count = this_thread.stream_count, at = 0;
    while (count <= OWN_STREAMS && at < count && this_thread.streams[at] != stream)
        at++;
    if (count <= OWN_STREAMS && at < count) {
        /* Its work goes on, and can no longer be waited for by itself. */
        if (options.free == FREE_THREAD && !state.captures &&
            driver.cuStreamQuery(stream) == CUDA_SUCCESS) {
            this_thread.streams[at] = this_thread.streams[--count];
            this_thread.streams[count] = NULL;
            this_thread.stream_count = (uint8_t)count;
        } else {
            own_work_lose_track();
        }
    }
    state_lock();
    for (const struct block *record;
         (record = record_of(stream)) && record->extra_references && !this_thread.blocking_calls;)
        lock_pause(&state_mutex);
    state_unlock();
}
