#include "interpose/alloc/aligned.h"

#include "interpose/alloc/capture.h"
#include "interpose/driver/driver.h"

#include <stdlib.h>

struct aligned_block {
    uint64_t address, base;
    uint64_t serial; /* the driver may reuse the address before the free that ended it returns */
    bool is_graphs;
    UT_hash_handle hh;
};

GUARDED static struct aligned_block *table;
GUARDED static uint64_t last_serial;
static atomic_bool any_aligned;

LOCKED static struct aligned_block *find(uint64_t address)
{
    struct aligned_block *record;
    HASH_FIND(hh, table, &address, sizeof address, record);
    return record;
}

/* Serial 0 matches any. */
LOCKED static void forget(uint64_t address, uint64_t serial)
{
    struct aligned_block *record = find(address);
    if (record && (!serial || record->serial == serial)) {
        HASH_DELETE(hh, table, record);
        free(record);
    }
}

LOCKED static bool remember(uint64_t address, uint64_t base, bool is_graphs)
{
    struct aligned_block *record = malloc(sizeof *record);
    if (!record)
        return false;
    *record = (struct aligned_block){
        .address = address, .base = base, .serial = ++last_serial, .is_graphs = is_graphs};
    HASH_ADD(hh, table, address, sizeof record->address, record);
    if (!record->hh.tbl) {
        free(record);
        return false;
    }
    any_aligned = true;
    return true;
}

CUresult aligned_adopt(uint64_t *stored, CUstream stream, uint32_t padding, CUresult result)
{
    if (result != CUDA_SUCCESS || !(padding || any_aligned))
        return result;
    uint64_t base = *stored;
    uint64_t address = padding ? round_up(base, padding + POOL_ALIGNMENT) : base;
    bool is_graphs = address != base && stream_may_be_capturing(stream);
    state_lock();
    forget(address, 0);
    bool is_known = address == base || remember(address, base, is_graphs);
    state_unlock();
    *stored = is_known ? address : 0;
    if (is_known)
        return result;
    driver_call(&(struct call){&hooks[HOOK_MemFreeAsync], {base, (uintptr_t)stream}});
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult aligned_free(struct call *call, uint64_t address)
{
    if (!any_aligned)
        return driver_call(call);
    state_lock();
    const struct aligned_block *found = find(address);
    struct aligned_block record = found ? *found : (struct aligned_block){0};
    state_unlock();
    if (!record.serial)
        return driver_call(call);
    CUresult result = driver_call_at(call, record.base);
    /* Unless a graph frees it, a graph's block comes back with each launch. */
    if (result != CUDA_SUCCESS ||
        (record.is_graphs && !(call->hook->stream && stream_may_be_capturing(call_stream(call)))))
        return result;
    state_lock();
    forget(record.address, record.serial);
    state_unlock();
    return result;
}
