#include "interpose/hooks/vmm.h"

#include "interpose/alloc/alloc.h"
#include "interpose/alloc/context.h"
#include "interpose/base/process.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/driver_pools.h"
#include "interpose/state/objects.h"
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
    if (block && block->extra_references) {
        block->extra_references--;
    } else if (block) {
        /* An exported descriptor now keeps the memory on the GPU by itself. */
        object_grow(alias_find(object_key(KIND_EXPORT, serial)), (int64_t)block->size);
        block_remove(block, stack, NULL);
    }
}

CUresult hook_vmm_export(struct call *call)
{
    CUresult result = driver_call(call);
    if (result != CUDA_SUCCESS || (int)call->args[2] != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return result;
    int descriptor = *(int *)call->args[0];
    struct request request = {.kind = KIND_EXPORT, .stack = stack_capture()};
    descriptor_mark(descriptor);
    state_lock();
    const struct block *block = block_find(key_of(KEY_VMM, call->args[1]));
    request.device = block ? block->site->origin.device : 0;
    struct block *object =
        block ? object_add(object_key(KIND_EXPORT, (unsigned)descriptor), &request) : NULL;
    if (object)
        alias_add(object_key(KIND_EXPORT, block->serial), object);
    state_unlock();
    return result;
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
    /* Importing one's own block gives its handle again, which has no reference of its own here. */
    state_lock();
    struct block *import = object_under(object_key(KIND_IMPORT, call->args[0]));
    if (import) {
        object_remove(import);
        serial = 0;
    }
    state_unlock();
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
    struct block *import = object_under(object_key(KIND_IMPORT, call->args[3]));
    if (import && !import->size)
        object_grow(import, (int64_t)call->args[1]);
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
