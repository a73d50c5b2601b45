#include "interpose/contexts.h"

#include "interpose/coverage.h"
#include "interpose/options.h"
#include "interpose/session.h"
#include "interpose/supply.h"
#include "interpose/wait.h"

#include <stdlib.h>
#include <unistd.h>

/* A context was seen being made, and has no record. */
static atomic_bool any_unrecorded;

static void shape_pinned_group(struct pool_group *group)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    group->max_idle = size_in_bytes(options.max_idle_pinned, memory);
    group->max_shared = options.max_shared.amount ? group->max_idle : 0;
    group->directory = &books.directory;
}

bool device_prepare(int device)
{
    if (device < 0 || device >= MAX_DEVICES)
        return false;
    struct device *record = &books.devices[device];
    books_lock();
    size_t capacity = record->capacity;
    books_unlock();
    if (capacity)
        return true;
    if (driver.get_capacity(&capacity, device) != CUDA_SUCCESS || !capacity)
        return false;
    session_begin();
    books_lock();
    if (!record->capacity) {
        record->capacity = capacity;
        record->limit = options_shape_group(&record->supply.group, capacity);
        record->supply.group.directory = &books.directory;
    }
    if (!books.pinned.group.directory)
        shape_pinned_group(&books.pinned.group);
    books_unlock();
    return true;
}

/* Locked. */
static struct context *unused_record(void)
{
    struct context *context = books.contexts;
    while (context && context->handle)
        context = context->next;
    if (context)
        return context;
    context = calloc(1, sizeof *context);
    books.tracker.incomplete |= !context;
    if (context) {
        context->next = books.contexts;
        books.contexts = context;
    }
    return context;
}

struct context *context_open(CUcontext handle, int device, bool is_green)
{
    if (!device_prepare(device)) {
        any_unrecorded = true;
        return NULL;
    }
    unsigned long long id = driver_context_id(handle);
    books_lock();
    books_await_teardowns();
    struct context *context = context_find(handle);
    /* An adopted context's end may go unseen, and its handle come back as another's. */
    if (context && context->is_green) {
        context->handle = NULL;
        context = NULL;
    }
    if (!context && (context = unused_record())) {
        context->device = device;
        context->is_green = is_green;
        context->green = NULL;
        context->id = id;
        supply_attach(&context->source, context, false, 0);
        books.live_contexts += !is_green;
        context->handle = handle;
    }
    if (!context)
        any_unrecorded = true;
    books_unlock();
    return context;
}

static bool has_green(int device)
{
    books_lock();
    bool found = device >= 0 && device < MAX_DEVICES && books.devices[device].has_green;
    books_unlock();
    return found;
}

struct context *context_adopt(CUcontext handle)
{
    bool pushed;
    CUdevice device;
    bool is_usable = driver_enter(handle, &pushed) == CUDA_SUCCESS &&
                     driver_check_context() == CUDA_SUCCESS &&
                     driver.get_device(&device) == CUDA_SUCCESS;
    driver_leave(pushed);
    if (!is_usable)
        return NULL;
    /* It could be a green context that we failed to record, which must not get a pool. */
    bool may_be_green = has_green(device);
    if (!may_be_green && !any_unrecorded)
        coverage_note_gap("a context was made by a route that cannot be hooked");
    return context_open(handle, device, may_be_green);
}

struct context *context_of_stream(CUstream stream)
{
    CUcontext handle;
    if (stream_is_default(stream) || driver.get_stream_context(stream, &handle) != CUDA_SUCCESS)
        return context_current();
    return context_of(handle);
}

CUresult contexts_create(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        context_open(*(CUcontext *)call->args[0], (int)call_argument(call, call->hook->device),
                     false);
    return result;
}

bool primary_lock(int device)
{
    if (device < 0 || device >= MAX_DEVICES || this_thread.awaited || this_thread.has_primary_turn)
        return false;
    struct device *record = &books.devices[device];
    books_lock();
    this_thread.has_primary_turn = true;
    books_await(&record->primary_turn, record->primary_tickets++);
    books_unlock();
    return true;
}

void primary_unlock(int device)
{
    books_lock();
    books.devices[device].primary_turn++;
    this_thread.has_primary_turn = false;
    books_unlock();
}

void context_open_green(struct CUgreenCtx_st *green, int device)
{
    CUcontext handle;
    if (driver.get_green_context(&handle, green) != CUDA_SUCCESS)
        return;
    struct context *context = context_open(handle, device, true);
    books_lock();
    if (context)
        context->green = green;
    books_unlock();
}

struct context *context_owner(struct context *context)
{
    if (!context || !context->is_green)
        return context;
    books_lock();
    context = context_find(books.devices[context->device].primary);
    books_unlock();
    return context;
}

CUresult contexts_enable_peer(struct call *call)
{
    CUresult result = call_retrying(call);
    struct context *host = result == CUDA_SUCCESS ? context_of((CUcontext)call->args[0]) : NULL;
    CUcontext visitor;
    if (!host)
        return result;
    bool is_known = driver.get_current(&visitor) == CUDA_SUCCESS;
    books_lock();
    if (is_known && host->visitor_count < MOST_VISITORS)
        host->visitors[host->visitor_count++] = visitor;
    else
        host->visitor_count = MOST_VISITORS + 1;
    books_unlock();
    wait_before_sharing(host);
    return result;
}

void context_remove_visitor(struct context *host, CUcontext visitor)
{
    for (unsigned i = 0; host->visitor_count <= MOST_VISITORS && i < host->visitor_count; i++)
        if (host->visitors[i] == visitor)
            host->visitors[i] = host->visitors[--host->visitor_count];
}

CUresult contexts_disable_peer(struct call *call)
{
    CUresult result = call_driver(call);
    struct context *host = context_find((CUcontext)call->args[0]);
    CUcontext visitor;
    if (result == CUDA_SUCCESS && host && driver.get_current(&visitor) == CUDA_SUCCESS) {
        books_lock();
        context_remove_visitor(host, visitor);
        books_unlock();
    }
    return result;
}
