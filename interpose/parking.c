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
    uint64_t number, address, size, serial;
    uint16_t flags;
    bool is_settled;   /* and off the list */
    unsigned checkers; /* threads that are asking the driver about event; the last one frees it */
};

static uint64_t marks_added; /* the books' lock guards it */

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
    mark->number = ++marks_added;
    DL_APPEND(books.parked, mark);
}

/* Locked, and drops the lock meanwhile. */
static CUresult ask_driver(const struct parked *mark, CUresult (*ask)(CUevent))
{
    books_await_teardowns();
    if (!lasts(mark->event_owner))
        return CUDA_SUCCESS;
    books_begin_foreign_call();
    books_unlock();
    int mode = driver_relax();
    CUresult result = ask(mark->event);
    driver_restore(mode);
    books_lock();
    books_end_foreign_call();
    return result;
}

/* Locked, and drops the lock meanwhile. False if the stream has yet to get there. The mark stays on
 * the list until then, so that other threads still find its block, and can wait for it too. */
static bool settle(struct parked *mark)
{
    mark->checkers++;
    CUresult result = ask_driver(mark, driver.query_event);
    if (result != CUDA_ERROR_NOT_READY && !mark->is_settled) {
        mark->is_settled = true;
        DL_DELETE(books.parked, mark);
        if (lasts(mark->range_owner))
            (mark->flags & BLOCK_EXPORTED || result != CUDA_SUCCESS ? pool_retire
                                                                    : pool_free)(mark->range);
    }
    bool is_settled = mark->is_settled;
    if (!--mark->checkers && is_settled) {
        ask_driver(mark, driver.destroy_event);
        free(mark);
    }
    return is_settled;
}

void parking_poll(void)
{
    books_lock();
    const struct parked *first_pending = NULL;
    for (int pending = 0;
         books.parked && books.parked != first_pending && pending < MOST_PENDING_QUERIES;) {
        struct parked *mark = books.parked;
        if (settle(mark))
            continue;
        DL_DELETE(books.parked, mark);
        DL_APPEND(books.parked, mark);
        if (!pending++)
            first_pending = mark;
    }
    books_unlock();
}

/* Frees that come later are left, or a busy thread could keep this one here for ever. */
static void drain(int device, const struct context *event_owner)
{
    books_lock();
    uint64_t last = marks_added;
    for (struct parked *mark = books.parked; mark;) {
        if (mark->number > last || (device != EVERY_DEVICE && mark->device != device) ||
            (event_owner && mark->event_owner.context != event_owner)) {
            mark = mark->next;
            continue;
        }
        /* Waiting inside the driver would hold up the end of every context. */
        if (!settle(mark))
            books_pause();
        mark = books.parked;
    }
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
    if (mark && !settle(mark)) {
        location->in_block = location->is_leaving = true;
        location->base = mark->address;
        location->size = mark->size;
        location->serial = mark->serial;
        location->flags = mark->flags;
    }
    books_unlock();
}
