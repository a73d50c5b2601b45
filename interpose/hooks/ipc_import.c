#include "interpose/alloc/context.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/object.h"
#include "interpose/state/ipc_imports.h"
#include "report/io/log.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool lies_in_slab(const struct export_record *record, CUdeviceptr base)
{
    size_t size;
    return driver.cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, base) ==
               CUDA_SUCCESS &&
           record->offset < size && record->size <= size - record->offset;
}

static CUresult open_ticket(const struct hook *hook, CUdeviceptr *address,
                            const struct ticket *ticket, unsigned flags)
{
    static atomic_bool has_warned;
    struct export_record record;
    CUdeviceptr base;
    if (!read_record(ticket, &record)) {
        if (!atomic_exchange(&has_warned, true))
            log_warning(
                "an IPC handle from process %d cannot be opened: its block has been freed, or "
                "that process has ended or is another user's or container's. For the last two, "
                "run it with CUDAPOOL_MAX_SHARED=0",
                ticket->pid);
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUresult result =
        call_retrying(&(struct call){hook, {(uintptr_t)&base, (uintptr_t)&record.slab, flags}});
    if (result != CUDA_SUCCESS)
        return result;
    if (!lies_in_slab(&record, base))
        result = CUDA_ERROR_INVALID_VALUE;
    else if (!ipc_imports_add(&record, base, context_owner(context_current())))
        result = CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_SUCCESS)
        import_open(*address = base + record.offset, record.size);
    else
        driver_call(&(struct call){&hooks[HOOK_IpcCloseMemHandle], {base}});
    return result;
}

CUresult hook_ipc_open(struct call *call)
{
    CUdeviceptr *address = (CUdeviceptr *)call->args[0];
    struct ticket ticket;
    memcpy(&ticket, (const void *)call->args[1], sizeof ticket);
    if (address && !memcmp(ticket.magic, TICKET_MAGIC, sizeof ticket.magic))
        return open_ticket(call->hook, address, &ticket, (unsigned)call->args[2]);
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS && address)
        import_open(*address, 0);
    return result;
}

CUresult hook_ipc_close(struct call *call)
{
    /* Counted before the call, after which another thread may be given the address. */
    import_close(call->args[0]);
    return driver_call_at(call, ipc_imports_close(call->args[0]));
}
