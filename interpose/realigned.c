#include "interpose/realigned.h"

#include "interpose/capture.h"

#include <stdlib.h>

struct realigned {
    uint64_t address, base;
    uint64_t serial; /* the driver may reuse the address before the free that ended it returns */
    bool is_graphs;
    UT_hash_handle hh;
};

/* The books' lock guards these two. */
static struct realigned *table;
static uint64_t last_serial;

static atomic_bool any_realigned;

/* Locked. */
static struct realigned *find(uint64_t address)
{
    struct realigned *record;
    HASH_FIND(hh, table, &address, sizeof address, record);
    return record;
}

/* Locked. Serial 0 matches any. */
static void forget(uint64_t address, uint64_t serial)
{
    struct realigned *record = find(address);
    if (record && (!serial || record->serial == serial)) {
        HASH_DELETE(hh, table, record);
        free(record);
    }
}

/* Locked. */
static bool remember(uint64_t address, uint64_t base, bool is_graphs)
{
    struct realigned *record = malloc(sizeof *record);
    if (!record)
        return false;
    *record = (struct realigned){
        .address = address, .base = base, .serial = ++last_serial, .is_graphs = is_graphs};
    HASH_ADD(hh, table, address, sizeof record->address, record);
    if (!record->hh.tbl) {
        free(record);
        return false;
    }
    any_realigned = true;
    return true;
}

CUresult realigned_adopt(struct call *call, uint32_t padding, CUresult result)
{
    if (result != CUDA_SUCCESS || !(padding || any_realigned))
        return result;
    uint64_t *stored = (uint64_t *)call->args[0], base = *stored;
    uint64_t address = padding ? round_up(base, padding + POOL_ALIGNMENT) : base;
    CUstream stream = call_stream(call);
    bool is_graphs = address != base && stream_may_be_capturing(stream);
    books_lock();
    forget(address, 0);
    bool is_known = address == base || remember(address, base, is_graphs);
    books_unlock();
    *stored = is_known ? address : 0;
    if (is_known)
        return result;
    call_driver(&(struct call){&hooks[HOOK_MemFreeAsync], {base, (uintptr_t)stream}});
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult realigned_free(struct call *call)
{
    if (!any_realigned)
        return call_driver(call);
    books_lock();
    const struct realigned *found = find(call->args[0]);
    struct realigned record = found ? *found : (struct realigned){0};
    books_unlock();
    if (!record.serial)
        return call_driver(call);
    call->args[0] = record.base;
    CUresult result = call_driver(call);
    /* Unless a graph frees it, a graph's block comes back with each launch. */
    if (result != CUDA_SUCCESS ||
        (record.is_graphs && !(call->hook->stream && stream_may_be_capturing(call_stream(call)))))
        return result;
    books_lock();
    forget(record.address, record.serial);
    books_unlock();
    return result;
}
