#include "interpose/hooks/pointer.h"

#include "interpose/alloc/stream_free.h"
#include "interpose/driver/driver.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/ipc_imports.h"

#define UNKNOWN_ADDRESS 0x1000ULL

/* The driver counts its buffer ids up from 1, and will never get here. */
#define FIRST_BUFFER_ID (1ULL << 40)

/* The driver's own SYNC_MEMOPS for device and pinned memory, from before a block changed that of
 * its slab: 0 while unknown, else 1 + the value. */
static atomic_int sync_defaults[2];

struct location lookup_address(uint64_t address)
{
    struct location location = block_locate(address);
    if (!location.in_slab)
        ipc_imports_locate(address, &location);
    else if (!location.in_block)
        stream_free_locate(address, &location);
    return location;
}

struct location pointer_locate(struct call *call)
{
    uintptr_t *address = &call->args[call->hook->first - 1];
    struct location location = lookup_address(*address);
    if (location.in_slab && !location.in_block)
        *address = UNKNOWN_ADDRESS;
    return location;
}

CUresult hook_pointer_query(struct call *call)
{
    pointer_locate(call);
    return driver_call(call);
}

CUresult hook_get_range(struct call *call)
{
    struct location location = pointer_locate(call);
    CUresult result = driver_call(call);
    if (result == CUDA_SUCCESS && location.in_block && call->args[0])
        *(CUdeviceptr *)call->args[0] = location.base;
    if (result == CUDA_SUCCESS && location.in_block && call->args[1])
        *(size_t *)call->args[1] = location.size;
    return result;
}

static void correct_sync(void *value, const struct location *block)
{
    int known = block->flags & BLOCK_SYNC_SET     ? 2
                : block->flags & BLOCK_SYNC_UNSET ? 1
                                                  : sync_defaults[block->is_pinned];
    /* The driver has written the rest of the value, whatever its width. */
    if (known && block->in_slab)
        *(bool *)value = known - 1;
}

static void correct(CUpointer_attribute attribute, void *value, const struct location *block)
{
    bool has_own_mapping = block->size > POOL_LARGEST_SMALL;
    uint64_t granule = block->base & ~(POOL_GRANULE - 1);
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = block->base;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = block->size;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = FIRST_BUFFER_ID + block->serial;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        correct_sync(value, block);
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        if (block->slab_size > POOL_GRANULE)
            *(CUdeviceptr *)value = has_own_mapping ? block->base : granule;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        if (block->slab_size > POOL_GRANULE)
            *(size_t *)value = round_up(block->size, POOL_GRANULE);
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        if (has_own_mapping)
            *(unsigned long long *)value = FIRST_BUFFER_ID + block->serial;
        break;
    default:
        break;
    }
}

CUresult hook_get_attribute(struct call *call)
{
    struct location location = pointer_locate(call);
    CUresult result = driver_call(call);
    if (result == CUDA_SUCCESS && location.in_block)
        correct((CUpointer_attribute)call->args[1], (void *)call->args[0], &location);
    return result;
}

CUresult hook_get_attributes(struct call *call)
{
    const CUpointer_attribute *attributes = (const void *)call->args[1];
    void **values = (void **)call->args[2];
    uint64_t address = call->args[3];
    struct location location = pointer_locate(call);
    CUresult result = driver_call(call);
    for (unsigned i = 0; result == CUDA_SUCCESS && i < (unsigned)call->args[0]; i++) {
        if (location.in_block)
            correct(attributes[i], values[i], &location);
        /* For an unknown address, the driver echoes it here. */
        else if (location.in_slab && attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER &&
                 *(uint64_t *)values[i] == UNKNOWN_ADDRESS)
            *(uint64_t *)values[i] = address;
    }
    return result;
}

/* A slab's flag is only ever raised: lowering it would take it from the neighbours too. */
CUresult hook_set_attribute(struct call *call)
{
    struct location location = pointer_locate(call);
    if (!location.in_slab || !location.in_block || !call->args[0] ||
        (CUpointer_attribute)call->args[1] != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return driver_call(call);
    uint64_t before = 0;
    if (!sync_defaults[location.is_pinned] &&
        !driver.cuPointerGetAttribute(&before, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, location.base)) {
        int unknown = 0;
        atomic_compare_exchange_strong(&sync_defaults[location.is_pinned], &unknown, 1 + !!before);
    }
    bool wanted = *(const unsigned char *)call->args[0];
    CUresult result = wanted ? driver_call(call) : CUDA_SUCCESS;
    state_lock();
    struct block *block = block_find_again(location.base, location.serial);
    if (block && result == CUDA_SUCCESS)
        block->flags = (block->flags & ~(BLOCK_SYNC_SET | BLOCK_SYNC_UNSET)) |
                       (wanted ? BLOCK_SYNC_SET : BLOCK_SYNC_UNSET);
    state_unlock();
    return result;
}
