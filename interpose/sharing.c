#include "interpose/sharing.h"

#include "interpose/identity.h"
#include "interpose/notice.h"
#include "interpose/wait.h"
#include "report/streams.h"
#include "report/writer.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SLOTS = (1 << 24) - 1 }; /* what a block's field holds */
enum { RECORDS_PER_WRITE = 128 };

/* The file of records. It is mapped, so that changing a record under the lock is no system call. */
struct table {
    int descriptor;
    ino_t inode;
    uint64_t secret;
    struct export_record *records;
    size_t capacity; /* it never falls, even when the file is replaced */
};

/* The books' lock guards these. Slots count from 1. */
static struct table table;
static struct {
    uint32_t made, spare_count, spare_capacity;
    uint32_t *spare;
} slots;

/* ---- The file, which is handled without the lock ---- */

/* Some programs close every descriptor, and the number may by now name a file of theirs. */
static bool has_file(const struct table *seen)
{
    struct stat file;
    return seen->records && !fstat(seen->descriptor, &file) && file.st_ino == seen->inode &&
           file.st_nlink == 0;
}

static bool create_file(struct table *fresh)
{
    struct stat file;
    if (getrandom(&fresh->secret, sizeof fresh->secret, 0) != sizeof fresh->secret)
        return false;
    fresh->descriptor = streams_avoid(memfd_create(RECORDS_NAME, MFD_CLOEXEC));
    if (fresh->descriptor < 0)
        return false;
    if (fstat(fresh->descriptor, &file) || fchmod(fresh->descriptor, S_IRUSR)) {
        close(fresh->descriptor);
        return false;
    }
    fresh->inode = file.st_ino;
    return true;
}

/* Appending commits the pages, so no store can fault. Threads that race only add too much. */
static bool extend_and_map(struct table *fresh, size_t records_in_file)
{
    static const struct export_record blanks[RECORDS_PER_WRITE];
    for (; records_in_file < fresh->capacity; records_in_file += RECORDS_PER_WRITE)
        if (write_fully(fresh->descriptor, blanks, sizeof blanks))
            return false;
    fresh->records = mmap(NULL, fresh->capacity * sizeof *fresh->records, PROT_READ | PROT_WRITE,
                          MAP_SHARED, fresh->descriptor, 0);
    return fresh->records != MAP_FAILED;
}

/* False if another thread has replaced the table first. Unmaps whichever is left over. */
static bool replace_table(const struct table *seen, const struct table *fresh)
{
    books_lock();
    bool is_first = table.secret == seen->secret && table.capacity == seen->capacity;
    if (is_first)
        table = *fresh;
    books_unlock();
    const struct table *unused = is_first ? seen : fresh;
    if (unused->records)
        munmap(unused->records, unused->capacity * sizeof *unused->records);
    return is_first;
}

static bool make_room_for(uint32_t slot)
{
    for (;;) {
        books_lock();
        struct table seen = table, fresh = table;
        books_unlock();
        bool is_open = has_file(&seen);
        if (is_open && slot < seen.capacity)
            return true;
        if (!is_open && !create_file(&fresh))
            return false;
        if (slot >= seen.capacity)
            fresh.capacity = round_up(2 * (uint64_t)slot, RECORDS_PER_WRITE);
        bool is_mapped = extend_and_map(&fresh, is_open ? seen.capacity : 0);
        if (is_mapped && replace_table(&seen, &fresh))
            return true;
        if (!is_open)
            close(fresh.descriptor);
        if (!is_mapped)
            return false;
    }
}

/* ---- Records ---- */

/* Locked. The block's slot, or 0 if every one is taken. */
static uint32_t assign_slot(struct block *block)
{
    if (!block->slot && slots.spare_count)
        block->slot = slots.spare[--slots.spare_count];
    else if (!block->slot && slots.made < MOST_SLOTS)
        block->slot = ++slots.made;
    return block->slot;
}

void sharing_withdraw(uint32_t slot)
{
    if (slot < table.capacity)
        table.records[slot] = (struct export_record){0};
    if (slots.spare_count == slots.spare_capacity) {
        uint32_t capacity = 2 * slots.spare_capacity + 64;
        uint32_t *spare = realloc(slots.spare, capacity * sizeof *spare);
        if (!spare)
            return;
        slots.spare = spare;
        slots.spare_capacity = capacity;
    }
    slots.spare[slots.spare_count++] = slot;
}

/* Replaces the slab's handle with a ticket for the block. */
static CUresult issue_ticket(const struct location *location, uint32_t slot, CUipcMemHandle *handle)
{
    if (!slot || !make_room_for(slot))
        return CUDA_ERROR_OUT_OF_MEMORY;
    union {
        CUipcMemHandle handle;
        struct ticket ticket;
    } bytes = {0};
    memcpy(bytes.ticket.magic, TICKET_MAGIC, sizeof bytes.ticket.magic);
    bytes.ticket.serial = location->serial;
    bytes.ticket.pid = getpid();
    bytes.ticket.slot = slot;
    books_lock();
    bytes.ticket.secret = table.secret;
    bytes.ticket.descriptor = table.descriptor;
    /* If it has been freed meanwhile, the slot may be another block's. */
    const struct block *block = books_find_again(location->base, location->serial);
    bool is_live = block && block->range;
    if (is_live)
        table.records[slot] =
            (struct export_record){table.secret, location->serial,
                                   location->base - location->slab_base, location->size, *handle};
    books_unlock();
    *handle = bytes.handle;
    return is_live ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Policies ---- */

/* Locked. */
static struct block *mark_exported(const struct location *location)
{
    struct block *block = books_find_again(location->base, location->serial);
    if (!block || !block->range)
        return NULL;
    block->flags |= BLOCK_EXPORTED;
    block->range->is_exported = true;
    /* From now on a large block starts a slab where it can, and so has the driver's own handle. */
    block->range->slab->pool->group->growth_bytes = 0;
    return block;
}

CUresult sharing_export(struct call *call)
{
    static atomic_bool has_warned;
    struct location location = identity_locate(call);
    if (!location.in_slab || !location.in_block)
        return call_retrying(call);
    CUipcMemHandle *result_handle = (CUipcMemHandle *)call->args[0], handle;
    call->args[0] = result_handle ? (uintptr_t)&handle : 0;
    call->args[1] = location.slab_base;
    CUresult result = call_retrying(call);
    if (result != CUDA_SUCCESS || !result_handle)
        return result;
    wait_before_sharing(location.context);
    bool needs_ticket = location.base != location.slab_base;
    books_lock();
    struct block *block = mark_exported(&location);
    uint32_t slot = block && needs_ticket ? assign_slot(block) : 0;
    books_unlock();
    if (!block)
        return CUDA_ERROR_INVALID_VALUE;
    result = needs_ticket ? issue_ticket(&location, slot, &handle) : CUDA_SUCCESS;
    bool is_done = result == CUDA_SUCCESS;
    if (needs_ticket && !atomic_exchange(&has_warned, true))
        notice("%s. CUDAPOOL_MAX_SHARED=0 avoids this",
               is_done ? "a block inside a slab was exported for IPC; only a process that also "
                         "has the library can open it"
                       : "a block inside a slab could not be exported for IPC");
    if (is_done)
        *result_handle = handle;
    return result;
}

CUresult sharing_export_range(struct call *call)
{
    struct location location = identity_locate(call);
    if (!location.in_slab || !location.in_block)
        return call_retrying(call);
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS) {
        wait_before_sharing(location.context);
        books_lock();
        mark_exported(&location);
        books_unlock();
    }
    return result;
}
