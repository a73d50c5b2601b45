/* Sharing blocks with another process. The runner starts the case ipc_importer in a second process
 * and joins the two by the socket CONFORMANCE_PEER; the exporter gives the orders and prints. */
#include "rig.h"

#include <string.h>
#include <sys/socket.h>

enum order { OPEN, OPEN_IN_GREEN, CLOSE, READ, FILL, RANGE, FREE };

struct message {
    enum order order;
    CUresult status;
    CUipcMemHandle handle;
    CUdeviceptr address; /* in the importer */
    size_t size;
    uint32_t value;
};

static bool transmit(const struct message *message)
{
    int peer = (int)setting("CONFORMANCE_PEER", -1);
    return send(peer, message, sizeof *message, MSG_NOSIGNAL) == sizeof *message;
}

static bool receive(struct message *message)
{
    int peer = (int)setting("CONFORMANCE_PEER", -1);
    return recv(peer, message, sizeof *message, MSG_WAITALL) == sizeof *message;
}

static CUresult open_handle(struct message *message)
{
    return cuIpcOpenMemHandle(&message->address, message->handle,
                              CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

/* The green context is gone by the time this returns. */
static CUresult open_in_green_context(struct message *message)
{
    CUgreenCtx green;
    if (!create_green(&green))
        return CUDA_ERROR_NOT_SUPPORTED;
    enter_green(green);
    CUresult status = open_handle(message);
    MUST(cuCtxSetCurrent(primary));
    MUST(cuGreenCtxDestroy(green));
    return status;
}

static CUresult obey(struct message *message)
{
    switch (message->order) {
    case OPEN:
        return open_handle(message);
    case OPEN_IN_GREEN:
        return open_in_green_context(message);
    case CLOSE:
        return cuIpcCloseMemHandle(message->address);
    case READ:
        return cuMemcpyDtoH(&message->value, message->address, sizeof message->value);
    case FILL: {
        CUresult status = cuMemsetD32(message->address, message->value, message->size / 4);
        MUST(cuCtxSynchronize());
        return status;
    }
    case RANGE:
        return cuMemGetAddressRange(&message->address, &message->size, message->address);
    default:
        return cuMemFree(message->address);
    }
}

CASE(importer, ipc_importer, ANY_FREE)
{
    struct message message;
    while (receive(&message)) {
        message.status = obey(&message);
        if (!transmit(&message))
            break;
    }
}

static struct message ask(struct message message)
{
    bool answered = transmit(&message) && receive(&message);
    must(answered ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM, "reaching the importer");
    return message;
}

static struct message ask_at(enum order order, CUdeviceptr address)
{
    return ask((struct message){.order = order, .address = address});
}

static struct message share(enum order order, CUdeviceptr address)
{
    struct message message = {.order = order};
    MUST(cuIpcGetMemHandle(&message.handle, address));
    return ask(message);
}

static CUdeviceptr import(CUdeviceptr address)
{
    struct message opened = share(OPEN, address);
    MUST(opened.status);
    return opened.address;
}

static uint32_t peer_reads(CUdeviceptr address)
{
    struct message answer = ask_at(READ, address);
    MUST(answer.status);
    return answer.value;
}

static CUresult peer_fills(CUdeviceptr address, size_t size, uint32_t value)
{
    return ask((struct message){.order = FILL, .address = address, .size = size, .value = value})
        .status;
}

static const size_t sizes[] = {1000, 3 * MIB + 8};

/* The blocks hold 1, 2 and 3. */
static struct row numbered_row(size_t size)
{
    struct row row = row_allocate(size);
    MUST(cuMemsetD32(row.before, 1, size / 4));
    MUST(cuMemsetD32(row.block, 2, size / 4));
    MUST(cuMemsetD32(row.after, 3, size / 4));
    MUST(cuCtxSynchronize());
    return row;
}

/* Holds even for an importer without the library, which may refuse but never misread. */
CASE(ipc, ipc_never_wrong_bytes, ANY_FREE)
{
    unsigned opened = 0, refused = 0, wrong = 0;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = numbered_row(sizes[i]);
        const CUdeviceptr blocks[] = {row.before, row.block, row.after};
        for (uint32_t b = 0; b < COUNT(blocks); b++) {
            struct message answer = share(OPEN, blocks[b]);
            if (answer.status != CUDA_SUCCESS) {
                refused++;
                continue;
            }
            opened++;
            wrong += peer_reads(answer.address) != b + 1;
            wrong += peer_reads(answer.address + row.size - 4) != b + 1;
            MUST(ask_at(CLOSE, answer.address).status);
        }
        row_free(row);
    }
    VERIFY(wrong == 0);
    figure("opened", opened);
    figure("refused", refused);
}

CASE(ipc, ipc_importer_writes, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = numbered_row(sizes[i]);
        CUdeviceptr imported = import(row.block);
        MUST(peer_fills(imported, row.size, 9));
        VERIFY(holds_only(row.block, row.size, 9));
        VERIFY(holds_only(row.before, row.size, 1) && holds_only(row.after, row.size, 3));
        MUST(ask_at(CLOSE, imported).status);
        row_free(row);
    }
}

CASE(ipc, ipc_interior_pointer, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = numbered_row(sizes[i]);
        CUdeviceptr interior = row.block + 600, base;
        MUST(cuMemsetD32(interior, 8, 1));
        MUST(cuCtxSynchronize());
        MUST(cuMemGetAddressRange(&base, NULL, interior));
        CUdeviceptr imported = import(interior);
        VERIFY(peer_reads(imported + (interior - base)) == 8);
        SHOW(peer_reads(imported));
        MUST(ask_at(CLOSE, imported).status);
        row_free(row);
    }
}

CASE(ipc, ipc_import_looks_like_an_allocation, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = numbered_row(sizes[i]);
        CUdeviceptr imported = import(row.block);
        struct message range = ask_at(RANGE, imported + 8);
        observe("range %d: block%+lld, %zu bytes", range.status,
                (long long)(range.address - imported), range.size);
        SHOW(peer_fills(imported, row.size + 4, 2));
        SHOW(ask_at(CLOSE, imported).status);
        row_free(row);
    }
}

CASE(ipc, ipc_opens_are_counted, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = numbered_row(sizes[i]);
        CUdeviceptr first = import(row.block), again = import(row.block);
        CUdeviceptr neighbour = import(row.after);
        SHOW(first == again);
        SHOW(ask_at(CLOSE, first).status);
        VERIFY(peer_reads(again) == 2);
        SHOW(ask_at(CLOSE, again).status);
        VERIFY(peer_reads(neighbour) == 3);
        SHOW(ask_at(CLOSE, neighbour).status);
        SHOW(ask_at(CLOSE, neighbour).status);
        row_free(row);
    }
}

CASE(ipc, ipc_handle_names_one_block, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = numbered_row(sizes[i]);
        CUipcMemHandle first = {0}, repeated = {0}, successor = {0};
        MUST(cuIpcGetMemHandle(&first, row.block));
        MUST(cuIpcGetMemHandle(&repeated, row.block));
        SHOW(memcmp(&first, &repeated, sizeof first) == 0);
        MUST(cuMemFree(row.block));
        row.block = allocate(row.size);
        MUST(cuIpcGetMemHandle(&successor, row.block));
        /* The driver repeats the handle of a small block for a successor in the same place. A
         * ticket is never repeated. */
        if (row.size > MIB)
            SHOW(memcmp(&first, &successor, sizeof first) == 0);
        row_free(row);
    }
}

/* Enough that the library's table of records grows while the first handle is out. */
CASE(ipc, ipc_many_exports, ANY_FREE)
{
    static struct message messages[600];
    CUdeviceptr blocks[COUNT(messages)];
    for (uint32_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = allocate(4);
        MUST(cuMemsetD32(blocks[i], i, 1));
        MUST(cuIpcGetMemHandle(&messages[i].handle, blocks[i]));
    }
    MUST(cuCtxSynchronize());
    for (size_t i = 1; i < COUNT(blocks); i += 119) {
        struct message opened = ask(messages[i]);
        MUST(opened.status);
        SHOW(peer_reads(opened.address));
        MUST(ask_at(CLOSE, opened.address).status);
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        MUST(cuMemFree(blocks[i]));
}

CASE(ipc, ipc_misuse, ANY_FREE)
{
    struct row row = numbered_row(1000);
    void *pinned = allocate_pinned(1000, 0);
    struct message message = {.order = OPEN};
    CUdeviceptr opened;
    SHOW(cuIpcGetMemHandle(NULL, row.block));
    SHOW(cuIpcGetMemHandle(&message.handle, row.block + row.size));
    SHOW(cuIpcGetMemHandle(&message.handle, (uintptr_t)pinned));
    SHOW(cuIpcCloseMemHandle(row.before));
    MUST(cuIpcGetMemHandle(&message.handle, row.block));
    SHOW(cuIpcOpenMemHandle(&opened, message.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    CUdeviceptr imported = import(row.block);
    SHOW(ask_at(FREE, imported).status);
    SHOW(ask_at(CLOSE, imported).status);
    MUST(cuMemFree(row.block));
    SHOW(cuIpcGetMemHandle(&message.handle, row.block));
    memset(&message.handle, 0x5a, sizeof message.handle);
    SHOW(ask(message).status);
    MUST(cuMemFreeHost(pinned));
    row_free_neighbours(row);
}

CASE(ipc, ipc_import_outlives_its_green_context, ANY_FREE)
{
    struct row row = numbered_row(1000);
    struct message message = share(OPEN_IN_GREEN, row.block);
    if (message.status == CUDA_ERROR_NOT_SUPPORTED) {
        skip("the importer's driver made no green context");
    } else {
        MUST(message.status);
        VERIFY(peer_reads(message.address) == 2);
        SHOW(ask_at(CLOSE, message.address).status);
        SHOW(ask_at(CLOSE, message.address).status);
    }
    row_free(row);
}
