#include "interpose/sharing.h"

#include "interpose/identity.h"
#include "interpose/notice.h"
#include "interpose/wait.h"
#include "report/writer.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SLOTS = (1 << 24) - 1 }; /* what a block's field holds */

/* The books' lock guards this. Slots count from 1. */
static struct {
    int descriptor;
    ino_t inode;
    uint64_t secret;
    uint32_t slots_made, spare_count, spare_capacity;
    uint32_t *spare_slots;
} records = {.descriptor = -1};

/* Some programs close every descriptor, and the number may by now name a file of theirs. */
static bool has_file(void)
{
    struct stat file;
    return records.descriptor >= 0 && !fstat(records.descriptor, &file) &&
           file.st_ino == records.inode && file.st_nlink == 0;
}

static bool open_file(void)
{
    struct stat file;
    if (has_file())
        return true;
    if (getrandom(&records.secret, sizeof records.secret, 0) != sizeof records.secret)
        return false;
    records.descriptor = memfd_create(RECORDS_NAME, MFD_CLOEXEC);
    if (records.descriptor < 0 || fstat(records.descriptor, &file))
        return false;
    records.inode = file.st_ino;
    return !fchmod(records.descriptor, S_IRUSR);
}

static bool write_record(uint32_t slot, const struct export_record *record)
{
    return lseek(records.descriptor, (off_t)(slot * sizeof *record), SEEK_SET) >= 0 &&
           !write_fully(records.descriptor, record, sizeof *record);
}

void sharing_withdraw(uint32_t slot)
{
    if (has_file())
        write_record(slot, &(struct export_record){0});
    if (records.spare_count == records.spare_capacity) {
        uint32_t capacity = 2 * records.spare_capacity + 64;
        uint32_t *slots = realloc(records.spare_slots, capacity * sizeof *slots);
        if (!slots)
            return;
        records.spare_slots = slots;
        records.spare_capacity = capacity;
    }
    records.spare_slots[records.spare_count++] = slot;
}

/* Locked. Replaces the slab's handle with a ticket for the block. */
static bool issue_ticket(struct block *block, CUipcMemHandle *handle)
{
    if (!open_file() || (!block->slot && !records.spare_count && records.slots_made == MOST_SLOTS))
        return false;
    if (!block->slot)
        block->slot =
            records.spare_count ? records.spare_slots[--records.spare_count] : ++records.slots_made;
    struct export_record record = {records.secret, block->serial,
                                   block->key - block->range->slab->base, block->size, *handle};
    union {
        CUipcMemHandle handle;
        struct ticket ticket;
    } bytes = {0};
    memcpy(bytes.ticket.magic, TICKET_MAGIC, sizeof bytes.ticket.magic);
    bytes.ticket.secret = records.secret;
    bytes.ticket.serial = block->serial;
    bytes.ticket.pid = getpid();
    bytes.ticket.descriptor = records.descriptor;
    bytes.ticket.slot = block->slot;
    *handle = bytes.handle;
    return write_record(block->slot, &record);
}

/* Locked. */
static struct block *mark_exported(const struct location *location)
{
    struct block *block = books_find_again(location->base, location->serial);
    if (!block || !block->range)
        return NULL;
    block->flags |= BLOCK_EXPORTED;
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
    bool is_done = block && (!needs_ticket || issue_ticket(block, &handle));
    books_unlock();
    if (needs_ticket && !atomic_exchange(&has_warned, true))
        notice("%s. CUDAPOOL_MAX_SHARED=0 avoids this",
               is_done ? "a block inside a slab was exported for IPC; only a process that also "
                         "has the library can open it"
                       : "a block inside a slab could not be exported for IPC");
    if (is_done)
        *result_handle = handle;
    return is_done ? CUDA_SUCCESS : block ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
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
