#include "interpose/state/ipc_exports.h"

#include "report/io/streams.h"
#include "report/io/writer.h"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SLOTS = (1 << 24) - 1 };
enum { RECORDS_PER_WRITE = 128 };

/* The file of records. It is mapped, so that changing a record under the lock is no system call. */
struct table {
    int descriptor;
    ino_t inode;
    uint64_t secret;
    struct export_record *records;
    size_t capacity; /* it never falls, even when the file is replaced */
};

/* Slots count from 1. */
GUARDED static struct table table;
GUARDED static struct {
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
    state_lock();
    bool is_first = table.secret == seen->secret && table.capacity == seen->capacity;
    if (is_first)
        table = *fresh;
    state_unlock();
    const struct table *unused = is_first ? seen : fresh;
    if (unused->records)
        munmap(unused->records, unused->capacity * sizeof *unused->records);
    return is_first;
}

static bool make_room_for(uint32_t slot)
{
    for (;;) {
        state_lock();
        struct table seen = table, fresh = table;
        state_unlock();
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

uint32_t ipc_export_assign(struct block *block)
{
    if (!block->export_slot && slots.spare_count)
        block->export_slot = slots.spare[--slots.spare_count];
    else if (!block->export_slot && slots.made < MAX_SLOTS)
        block->export_slot = ++slots.made;
    return block->export_slot;
}

void ipc_export_withdraw(uint32_t slot)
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

CUresult ipc_export_issue(uint32_t slot, uint64_t address, uint64_t serial, CUipcMemHandle *handle)
{
    if (!slot || !make_room_for(slot))
        return CUDA_ERROR_OUT_OF_MEMORY;
    union {
        CUipcMemHandle handle;
        struct ticket ticket;
    } bytes = {0};
    memcpy(bytes.ticket.magic, TICKET_MAGIC, sizeof bytes.ticket.magic);
    bytes.ticket.serial = serial;
    bytes.ticket.pid = getpid();
    bytes.ticket.slot = slot;
    state_lock();
    bytes.ticket.secret = table.secret;
    bytes.ticket.descriptor = table.descriptor;
    /* If it has been freed meanwhile, the slot may be another block's. */
    const struct block *block = tracker_find(&state.tracker, address);
    bool is_live = block && block->serial == serial && block->range;
    if (is_live)
        table.records[slot] = (struct export_record){
            table.secret, serial, address - block->range->slab->base, block->size, *handle};
    state_unlock();
    *handle = bytes.handle;
    return is_live ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
