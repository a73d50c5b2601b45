#include "interpose/hooks/vmm.h"

#include "interpose/alloc/alloc.h"
#include "interpose/alloc/context.h"
#include "interpose/base/process.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/mem_pool.h"
#include "tracker/stacks/capture.h"

struct mapping {
    uint64_t address, size;
    uint64_t key, serial; /* of its block */
    UT_hash_handle hh;
};

GUARDED static struct mapping *mappings;

CUresult hook_vmm_create(struct call *call)
{
    const CUmemAllocationProp *properties = (const void *)call->args[2];
    if (!properties || !call->args[0] || !call->args[1])
        return driver_call(call);
    int device = device_at_location(&properties->location);
    bool is_on_device = device >= 0;
    struct request request = {.kind = is_on_device ? KIND_VMM : KIND_PINNED,
                              .device = is_on_device ? device : 0,
                              .size = call->args[1]};
    if (!device_prepare(request.device))
        return alloc_uncounted(call);
    return alloc_begin(&request)
               ? alloc_by_driver(call, &request,
                                 (struct answer){(uint64_t *)call->args[0], KEY_VMM, NULL})
               : CUDA_ERROR_OUT_OF_MEMORY;
}

LOCKED static void drop_reference(uint64_t key, uint64_t serial, struct stack *stack)
{
    struct block *block = block_find_again(key, serial);
    if (block && block->extra_references)
        block->extra_references--;
    else if (block)
        block_remove(block, stack, NULL);
}

CUresult hook_vmm_retain(struct call *call)
{
    CUresult result = driver_call(call);
    if (result != CUDA_SUCCESS)
        return result;
    state_lock();
    struct block *block = block_find(key_of(KEY_VMM, *(uint64_t *)call->args[0]));
    if (block)
        block->extra_references++;
    state_unlock();
    return result;
}

CUresult hook_vmm_release(struct call *call)
{
    uint64_t key = key_of(KEY_VMM, call->args[0]), serial = block_serial_of(key);
    CUresult result = driver_call(call);
    if (serial && (result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED)) {
        struct stack *stack = stack_capture();
        state_lock();
        drop_reference(key, serial, stack);
        state_unlock();
    }
    return result;
}

CUresult hook_vmm_map(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result != CUDA_SUCCESS)
        return result;
    uint64_t address = call->args[0];
    state_lock();
    struct block *block = block_find(key_of(KEY_VMM, call->args[3]));
    struct mapping *mapping = block ? malloc(sizeof *mapping) : NULL;
    if (mapping) {
        *mapping = (struct mapping){
            .address = address, .size = call->args[1], .key = block->key, .serial = block->serial};
        HASH_ADD(hh, mappings, address, sizeof address, mapping);
    }
    if (mapping && mapping->hh.tbl) {
        block->extra_references++;
    } else if (block) {
        free(mapping);
        state.tracker.incomplete = true;
    }
    state_unlock();
    return result;
}

/* Moves the mappings of a span to a list of their own. */
LOCKED static struct mapping *detach_mappings(uint64_t address, uint64_t end)
{
    struct mapping *detached = NULL, *mapping, *next;
    for (;; address += mapping->size) {
        HASH_FIND(hh, mappings, &address, sizeof address, mapping);
        if (!mapping || address >= end)
            break;
        HASH_DELETE(hh, mappings, mapping);
        mapping->hh.next = detached;
        detached = mapping;
    }
    /* The span has a gap, or memory that was imported. */
    for (mapping = address < end ? mappings : NULL; mapping; mapping = next) {
        next = mapping->hh.next;
        if (mapping->address >= address && mapping->address < end) {
            HASH_DELETE(hh, mappings, mapping);
            mapping->hh.next = detached;
            detached = mapping;
        }
    }
    return detached;
}

CUresult hook_vmm_unmap(struct call *call)
{
    if (!process_is_tracked)
        return driver_call(call);
    struct stack *stack = stack_capture();
    /* Before the call, because afterwards another thread may map the same addresses. */
    state_lock();
    struct mapping *mapping = detach_mappings(call->args[0], call->args[0] + call->args[1]), *next;
    state_unlock();
    CUresult result = driver_call(call);
    bool has_gone = result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
    state_lock();
    for (; mapping; mapping = next) {
        next = mapping->hh.next;
        if (!has_gone)
            HASH_ADD(hh, mappings, address, sizeof mapping->address, mapping);
        if (has_gone || !mapping->hh.tbl) {
            drop_reference(mapping->key, mapping->serial, stack);
            free(mapping);
        }
    }
    state_unlock();
    return result;
}

struct span vmm_find_mapping(uint64_t address, const struct block **block)
{
    const struct mapping *mapping = mappings;
    while (mapping && address - mapping->address >= mapping->size)
        mapping = mapping->hh.next;
    *block = mapping ? block_find_again(mapping->key, mapping->serial) : NULL;
    return mapping ? (struct span){mapping->address, mapping->address + mapping->size}
                   : (struct span){0};
}
