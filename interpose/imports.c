#include "interpose/imports.h"

#include "interpose/contexts.h"
#include "interpose/entry.h"
#include "interpose/notice.h"
#include "interpose/sharing.h"
#include "interpose/supply.h"
#include "report/strings.h"
#include "report/writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct import {
    struct import *next;
    uint64_t address, size, slab_base, serial;
    const struct context *context;
    unsigned opens;
};

/* The books' lock guards these. */
static struct import *imports;

static atomic_bool any_imported;

/* A ticket comes from another process, so nothing in it is trusted. */
static bool read_record(const struct ticket *ticket, struct export_record *record)
{
    char path[64], target[64] = {0};
    struct writer writer = writer_for_string(path, sizeof path);
    print(&writer, "/proc/%d/fd/%d", ticket->pid, ticket->descriptor);
    /* Opening a device or a pipe could have effects of its own. */
    if (readlink(path, target, sizeof target - 1) < 0 ||
        !starts_with(target, "/memfd:" RECORDS_NAME))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return false;
    struct stat file;
    bool is_read = !fstat(descriptor, &file) && S_ISREG(file.st_mode) &&
                   (file.st_uid == geteuid() || geteuid() == 0) &&
                   pread(descriptor, record, sizeof *record,
                         (off_t)(ticket->slot * sizeof *record)) == sizeof *record;
    close(descriptor);
    return is_read && record->serial && record->secret == ticket->secret &&
           record->serial == ticket->serial;
}

static CUresult open_in_driver(enum hook_id id, CUdeviceptr *address, CUipcMemHandle handle,
                               unsigned flags)
{
    CUresult (*open_handle)(CUdeviceptr *, CUipcMemHandle, unsigned) =
        this_thread.forwarding && this_thread.forwarding->hook->id == id ? driver.own[id]
                                                                         : driver.next[id];
    const struct call *outer = this_thread.forwarding;
    this_thread.forwarding = &(struct call){.hook = &hooks[id]};
    CUresult result = open_handle(address, handle, flags);
    for (struct retry retry = {0}; result == CUDA_ERROR_OUT_OF_MEMORY && !entry_is_barred() &&
                                   supply_reclaim(EVERY_DEVICE, &retry);)
        result = open_handle(address, handle, flags);
    this_thread.forwarding = outer;
    return result;
}

static bool lies_in_slab(const struct export_record *record, CUdeviceptr base)
{
    size_t size;
    return driver.get_attribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, base) == CUDA_SUCCESS &&
           record->offset < size && record->size <= size - record->offset;
}

/* Locked. */
static struct import **find(uint64_t address, const struct context *context)
{
    struct import **link = &imports;
    while (*link && ((*link)->address != address || (context && (*link)->context != context)))
        link = &(*link)->next;
    return link;
}

static bool count_open(const struct export_record *record, CUdeviceptr base)
{
    const struct context *context = context_owner(context_current());
    any_imported = true;
    books_lock();
    struct import **link = find(base + record->offset, context);
    struct import *import = *link ? *link : calloc(1, sizeof *import);
    if (import) {
        /* The newest goes first: an older one that it overlaps is of a block since freed. */
        *link = import->next;
        *import =
            (struct import){.next = imports,
                            .address = base + record->offset,
                            .size = record->size,
                            .slab_base = base,
                            .serial = import->opens ? import->serial : ++books.tracker.last_serial,
                            .context = context,
                            .opens = import->opens + 1};
        imports = import;
    }
    books_change_layout();
    books_unlock();
    return import;
}

static CUresult open_ticket(enum hook_id id, CUdeviceptr *address, const struct ticket *ticket,
                            unsigned flags)
{
    static atomic_bool has_warned;
    struct export_record record;
    CUdeviceptr base;
    if (!read_record(ticket, &record)) {
        if (!atomic_exchange(&has_warned, true))
            notice("an IPC handle from process %d cannot be opened: its block has been freed, or "
                   "that process has ended or is another user's or container's. For the last two, "
                   "run it with CUDAPOOL_MAX_SHARED=0",
                   ticket->pid);
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUresult result = open_in_driver(id, &base, record.slab, flags);
    if (result != CUDA_SUCCESS)
        return result;
    if (!lies_in_slab(&record, base))
        result = CUDA_ERROR_INVALID_VALUE;
    else if (!count_open(&record, base))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS)
        *address = base + record.offset;
    else
        call_driver(&(struct call){&hooks[HOOK_IpcCloseMemHandle], {base}});
    return result;
}

static CUresult open_handle(enum hook_id id, CUdeviceptr *address, CUipcMemHandle handle,
                            unsigned flags)
{
    struct ticket ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    ENTRY_GUARD(open_in_driver(id, address, handle, flags));
    if (!address || memcmp(ticket.magic, TICKET_MAGIC, sizeof ticket.magic) != 0)
        return open_in_driver(id, address, handle, flags);
    return open_ticket(id, address, &ticket, flags);
}

CUresult imports_open(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    return open_handle(HOOK_IpcOpenMemHandle_v2, address, handle, flags);
}

CUresult imports_open_v1(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    return open_handle(HOOK_IpcOpenMemHandle, address, handle, flags);
}

/* Locked. */
static void unlink_import(struct import **link)
{
    struct import *import = *link;
    *link = import->next;
    free(import);
}

CUresult imports_close(struct call *call)
{
    books_lock();
    struct import **link = find(call->args[0], NULL), *import = *link;
    /* Before the call, after which another thread may be given the address. */
    bool is_last = import && !--import->opens;
    if (import)
        call->args[0] = import->slab_base;
    if (is_last) {
        unlink_import(link);
        books_change_layout();
    }
    books_unlock();
    return call_driver(call);
}

void imports_locate(uint64_t address, struct location *location)
{
    if (!any_imported)
        return;
    uint64_t low = location->base, high = low + location->size;
    books_lock();
    const struct import *import = imports;
    for (; import && address - import->address >= import->size; import = import->next)
        if (import->address > address)
            high = import->address < high ? import->address : high;
        else if (import->address + import->size > low)
            low = import->address + import->size;
    *location = import ? (struct location){.in_block = true,
                                           .base = import->address,
                                           .size = import->size,
                                           .serial = import->serial}
                       : (struct location){.base = low, .size = high - low};
    books_unlock();
}

void imports_forget(const struct context *context)
{
    for (struct import **link = &imports; *link;)
        if ((*link)->context == context)
            unlink_import(link);
        else
            link = &(*link)->next;
}
