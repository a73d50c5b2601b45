#include "interpose/parking.h"

#include "interpose/contexts.h"
#include "interpose/supply.h"

#include <stdlib.h>
#include <utlist.h>

enum { MOST_PENDING_QUERIES = 4 };

/* A context and its generation: a reference that knows when the context has gone. */
struct tenure {
    const struct context *context;
    uint64_t generation;
};

struct parked {
    struct parked *prev, *next;
    CUevent event;
    struct range *range;
    struct tenure event_owner, range_owner;
    int device;
    uint64_t address, size, serial;
    uint16_t flags;
};

/* Locked. */
static struct tenure tenure_of(const struct context *context)
{
    return (struct tenure){context, context->generation};
}

/* Locked. */
static bool lasts(struct tenure tenure)
{
    return tenure.context && tenure.context->generation == tenure.generation;
}

struct parked *parking_mark(CUstream stream, CUresult *error)
{
    struct context *context = context_of_stream(stream);
    struct parked *mark = context ? calloc(1, sizeof *mark) : NULL;
    *error = CUDA_ERROR_OUT_OF_MEMORY;
    if (!mark)
        return NULL;
    bool pushed;
    int mode = driver_relax();
    *error = driver_enter(context->handle, &pushed);
    if (*error == CUDA_SUCCESS)
        *error = driver.create_event(&mark->event, CU_EVENT_DISABLE_TIMING);
    if (*error == CUDA_SUCCESS && (*error = driver.record_event(mark->event, stream)))
        driver.destroy_event(mark->event);
    driver_leave(pushed);
    driver_restore(mode);
    if (*error != CUDA_SUCCESS) {
        free(mark);
        return NULL;
    }
    books_lock();
    mark->event_owner = tenure_of(context);
    books_unlock();
    return mark;
}

void parking_add(struct parked *mark, const struct block *block)
{
    if (block && block->range) {
        mark->range = block->range;
        mark->range_owner = tenure_of(block_context(block));
        mark->device = block_context(block)->device;
        mark->address = block->key;
        mark->size = block->size;
        mark->serial = block->serial;
        mark->flags = block->flags;
    }
    DL_APPEND(books.parked, mark);
}

/* Locked, and drops the lock meanwhile. False if the stream has yet to get there. */
static bool settle(struct parked *mark, CUresult (*check)(CUevent))
{
    DL_DELETE(books.parked, mark);
    CUresult result = CUDA_SUCCESS;
    if (lasts(mark->event_owner)) {
        books_unlock();
        int mode = driver_relax();
        result = check(mark->event);
        if (result != CUDA_ERROR_NOT_READY)
            driver.destroy_event(mark->event);
        driver_restore(mode);
        books_lock();
    }
    if (result == CUDA_ERROR_NOT_READY) {
        DL_APPEND(books.parked, mark);
        return false;
    }
    if (lasts(mark->range_owner))
        (mark->flags & BLOCK_EXPORTED || result != CUDA_SUCCESS ? pool_retire
                                                                : pool_free)(mark->range);
    free(mark);
    return true;
}

void parking_poll(void)
{
    books_lock();
    const struct parked *first_pending = NULL;
    for (int pending = 0;
         books.parked && books.parked != first_pending && pending < MOST_PENDING_QUERIES;) {
        struct parked *mark = books.parked;
        if (!settle(mark, driver.query_event) && !pending++)
            first_pending = mark;
    }
    books_unlock();
}

static void drain(int device, const struct context *event_owner)
{
    books_lock();
    for (struct parked *mark = books.parked; mark;)
        if ((device != EVERY_DEVICE && mark->device != device) ||
            (event_owner && mark->event_owner.context != event_owner))
            mark = mark->next;
        else
            mark = settle(mark, driver.synchronize_event) ? books.parked : NULL;
    books_unlock();
}

void parking_drain(int device)
{
    drain(device, NULL);
}

void parking_drain_streams_of(const struct context *context)
{
    drain(EVERY_DEVICE, context);
}

void parking_locate(uint64_t address, struct location *location)
{
    books_lock();
    struct parked *mark = books.parked;
    while (mark && !(address - mark->address < mark->size && lasts(mark->range_owner)))
        mark = mark->next;
    if (mark && !settle(mark, driver.query_event)) {
        location->in_block = location->is_leaving = true;
        location->base = mark->address;
        location->size = mark->size;
        location->serial = mark->serial;
        location->flags = mark->flags;
    }
    books_unlock();
}
