#include "interpose/vmm.h"

#include "interpose/allocate.h"
#include "interpose/contexts.h"
#include "interpose/mempools.h"
#include "interpose/session.h"

struct mapping {
    uint64_t address, size;
    uint64_t key, serial; /* of its block */
    UT_hash_handle hh;
};

static struct mapping *mappings; /* the books' lock guards it */

/* A VMM block is never pooled, so this field is free to count its references after the first. */
#define EXTRA_REFERENCES(block) ((block)->slot)

CUresult vmm_create(struct call *call)
{
    const CUmemAllocationProp *properties = (const void *)call->args[2];
    if (!properties || !call->args[0] || !call->args[1])
        return call_driver(call);
    int device = mempools_device_at(&properties->location);
    bool is_on_device = device >= 0;
    struct request request = {.kind = is_on_device ? KIND_VMM : KIND_PINNED,
                              .device = is_on_device ? device : 0,
                              .size = call->args[1]};
    if (!device_prepare(request.device))
        return allocate_uncounted(call);
    return allocate_begin(&request) ? allocate_by_driver(call, &request, KEY_VMM)
                                    : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Locked. */
static void drop_reference(uint64_t key, uint64_t serial, struct stack *stack)
{
    struct block *block = books_find_again(key, serial);
    if (block && EXTRA_REFERENCES(block))
        EXTRA_REFERENCES(block)--;
    else if (block)
        books_remove(block, stack, NULL);
}

CUresult vmm_retain(struct call *call)
{
    CUresult result = call_driver(call);
    if (result != CUDA_SUCCESS)
        return result;
    books_lock();
    struct block *block = tracker_find(&books.tracker, key_of(KEY_VMM, *(uint64_t *)call->args[0]));
    if (block)
        EXTRA_REFERENCES(block)++;
    books_unlock();
    return result;
}

CUresult vmm_release(struct call *call)
{
    uint64_t key = key_of(KEY_VMM, call->args[0]), serial = books_serial_of(key);
    CUresult result = call_driver(call);
    if (serial && (result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED)) {
        struct stack *stack = stack_capture();
        books_lock();
        drop_reference(key, serial, stack);
        books_unlock();
    }
    return result;
}

CUresult vmm_map(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result != CUDA_SUCCESS)
        return result;
    uint64_t address = call->args[0];
    books_lock();
    struct block *block = tracker_find(&books.tracker, key_of(KEY_VMM, call->args[3]));
    struct mapping *mapping = block ? malloc(sizeof *mapping) : NULL;
    if (mapping) {
        *mapping = (struct mapping){
            .address = address, .size = call->args[1], .key = block->key, .serial = block->serial};
        HASH_ADD(hh, mappings, address, sizeof address, mapping);
    }
    if (mapping && mapping->hh.tbl) {
        EXTRA_REFERENCES(block)++;
    } else if (block) {
        free(mapping);
        books.tracker.incomplete = true;
    }
    books_unlock();
    return result;
}

/* Locked. Moves the mappings of a span to a list of their own. */
static struct mapping *detach_mappings(uint64_t address, uint64_t end)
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

CUresult vmm_unmap(struct call *call)
{
    if (!session_has_begun)
        return call_driver(call);
    struct stack *stack = stack_capture();
    /* Before the call, because afterwards another thread may map the same addresses. */
    books_lock();
    struct mapping *mapping = detach_mappings(call->args[0], call->args[0] + call->args[1]), *next;
    books_unlock();
    CUresult result = call_driver(call);
    bool has_gone = result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
    books_lock();
    for (; mapping; mapping = next) {
        next = mapping->hh.next;
        if (!has_gone)
            HASH_ADD(hh, mappings, address, sizeof mapping->address, mapping);
        if (has_gone || !mapping->hh.tbl) {
            drop_reference(mapping->key, mapping->serial, stack);
            free(mapping);
        }
    }
    books_unlock();
    return result;
}

struct span vmm_find_mapping(uint64_t address, const struct block **block)
{
    const struct mapping *mapping = mappings;
    while (mapping && address - mapping->address >= mapping->size)
        mapping = mapping->hh.next;
    *block = mapping ? books_find_again(mapping->key, mapping->serial) : NULL;
    return mapping ? (struct span){mapping->address, mapping->address + mapping->size}
                   : (struct span){0};
}
