/* Seeded sequences of valid and invalid calls. CONFORMANCE_FIRST_SEED and CONFORMANCE_SEEDS choose
 * them. No step may depend on layout: a stale pointer is used only before the next allocation,
 * and a stray one points into a block or its own padding. */
#include "rig.h"

enum { SLOTS = 48, STEPS = 1500, WINDOW = 256 };
enum kind { DEVICE, PITCHED, PINNED, MANAGED, STREAM_ORDERED };

struct slot {
    CUdeviceptr address;
    size_t size;
    enum kind kind;
};

static struct slot slots[SLOTS];
static uint64_t state;
static CUstream background;

static size_t below(size_t limit)
{
    return random_below(&state, limit);
}

static int name_of(const struct slot *slot)
{
    return (int)(slot - slots);
}

/* Misuse is tried only on the kinds that a pool serves. */
static bool is_poolable(const struct slot *slot)
{
    return slot->kind <= PINNED;
}

static CUresult allocate_kind(struct slot *slot)
{
    size_t pitch, height;
    CUresult status;
    switch (slot->kind) {
    case PITCHED:
        height = 1 + below(16);
        status = cuMemAllocPitch(&slot->address, &pitch, slot->size / height + 1, height, 4);
        slot->size = status == CUDA_SUCCESS ? pitch * height : 0;
        return status;
    case PINNED:
        slot->address = (uintptr_t)allocate_pinned(slot->size, (unsigned)below(4));
        return CUDA_SUCCESS;
    case MANAGED:
        return cuMemAllocManaged(&slot->address, slot->size, CU_MEM_ATTACH_GLOBAL);
    case STREAM_ORDERED:
        return cuMemAllocAsync(&slot->address, slot->size, NULL);
    default:
        return cuMemAlloc(&slot->address, slot->size);
    }
}

static void step_allocate(struct slot *slot)
{
    static const enum kind mix[] = {DEVICE, DEVICE,  DEVICE, DEVICE, DEVICE,  DEVICE,
                                    DEVICE, PITCHED, PINNED, PINNED, MANAGED, STREAM_ORDERED};
    slot->kind = mix[below(COUNT(mix))];
    slot->size = random_size(&state, 2,
                             slot->kind == MANAGED  ? 16
                             : slot->kind == DEVICE ? 23
                                                    : 21);
    MUST(allocate_kind(slot));
    MUST(cuMemsetD8(slot->address, (unsigned char)below(256), slot->size));
    observe("%d: allocate %zu of kind %d", name_of(slot), slot->size, slot->kind);
}

static CUresult free_as(const struct slot *slot, bool pinned, size_t offset)
{
    return pinned ? cuMemFreeHost((void *)(slot->address + offset))
                  : cuMemFree(slot->address + offset);
}

static void step_free(struct slot *slot)
{
    if (slot->kind == STREAM_ORDERED)
        MUST(cuCtxSynchronize()); /* cuMemFree does not wait for this kind */
    observe("%d: free = %d", name_of(slot), free_as(slot, slot->kind == PINNED, 0));
    if (is_poolable(slot) && below(2)) {
        bool lives = is_live(slot->address);
        CUresult written = cuMemsetD8(slot->address, 0xee, 1);
        observe("%d: then live %d, memset = %d, free = %d", name_of(slot), lives, written,
                free_as(slot, slot->kind == PINNED, 0));
    }
    slot->address = 0;
}

/* If the kernel outlives the free, it spoils whichever block comes next. */
static void step_free_under_kernel(struct slot *slot)
{
    if (is_poolable(slot))
        launch_fill(slot->address, slot->size, 0xdeadbeef, 200000, background);
    step_free(slot);
}

static void step_free_async(struct slot *slot)
{
    if (slot->kind == MANAGED)
        return;
    observe("%d: free in stream = %d", name_of(slot), cuMemFreeAsync(slot->address, NULL));
    MUST(cuCtxSynchronize());
    if (slot->kind != PINNED)
        slot->address = 0;
}

static void step_bad_free(struct slot *slot)
{
    if (!is_poolable(slot))
        return;
    size_t offset = below(2) ? below(slot->size) : 0;
    bool as_pinned = (slot->kind == PINNED) == (offset != 0);
    observe("%d: bad free at %zu = %d", name_of(slot), offset, free_as(slot, as_pinned, offset));
}

/* Often the last that fits, or one more. */
static size_t pick_length(const struct slot *slot, size_t offset)
{
    size_t room = slot->size - offset;
    const size_t lengths[] = {1 + below(room), room, room + 1, room + 1 + below(4096)};
    return lengths[below(is_poolable(slot) ? 4 : 2)];
}

static void step_memset(struct slot *slot)
{
    size_t offset = below(slot->size), length = pick_length(slot, offset);
    unsigned char value = (unsigned char)below(256);
    CUresult status = below(2) ? cuMemsetD8(slot->address + offset, value, length)
                               : cuMemsetD8Async(slot->address + offset, value, length, NULL);
    observe("%d: memset %zu at %zu = %d", name_of(slot), length, offset, status);
}

static void step_copy(struct slot *slot)
{
    const struct slot *source = &slots[below(SLOTS)];
    if (!source->address || source == slot || !is_poolable(source))
        return;
    size_t offset = below(slot->size), length = pick_length(slot, offset);
    CUresult status = below(2)
                          ? cuMemcpy(slot->address + offset, source->address, length)
                          : cuMemcpyAsync(slot->address + offset, source->address, length, NULL);
    observe("%d: copy %zu to %zu from %d = %d", name_of(slot), length, offset, name_of(source),
            status);
}

static void step_read(struct slot *slot)
{
    unsigned char bytes[WINDOW];
    size_t length = slot->size < WINDOW ? slot->size : WINDOW;
    const size_t offsets[] = {0, below(slot->size - length + 1), slot->size - length};
    size_t offset = offsets[below(COUNT(offsets))];
    /* A copy from host to host need not wait for the stream. */
    MUST(cuStreamSynchronize(NULL));
    MUST(cuMemcpy((uintptr_t)bytes, slot->address + offset, length));
    unsigned sum = 0;
    for (size_t i = 0; i < length; i++)
        sum = sum * 31 + bytes[i];
    observe("%d: read at %zu gives %08x", name_of(slot), offset, sum);
}

static void step_query(struct slot *slot)
{
    if (!is_poolable(slot))
        return;
    size_t offset = slot->size % 512 && below(3) == 0 ? slot->size : below(slot->size), size = 0;
    CUdeviceptr base = 0;
    CUresult status = cuMemGetAddressRange(&base, &size, slot->address + offset);
    observe("%d: range at %zu = %d, own base %d, size %zu", name_of(slot), offset, status,
            base == slot->address, size);
}

static void step_sync_memops(struct slot *slot)
{
    if (!is_poolable(slot))
        return;
    unsigned value = (unsigned)below(2);
    unsigned long long was = pointer_attribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, slot->address);
    observe("%d: sync memops from %llu to %u = %d", name_of(slot), was, value,
            cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, slot->address));
}

static void step_export(struct slot *slot)
{
    CUipcMemHandle handle;
    if (is_poolable(slot) && below(4) == 0)
        observe("%d: export = %d", name_of(slot), cuIpcGetMemHandle(&handle, slot->address));
}

static void (*const steps[])(struct slot *) = {
    step_free,       step_free,        step_free_under_kernel,
    step_free_async, step_bad_free,    step_memset,
    step_memset,     step_copy,        step_copy,
    step_read,       step_read,        step_read,
    step_query,      step_sync_memops, step_export,
};

static void run_sequence(uint64_t seed)
{
    observe("seed %llu", (unsigned long long)seed);
    state = seed;
    for (int step = 0; step < STEPS; step++) {
        struct slot *slot = &slots[below(SLOTS)];
        (slot->address ? steps[below(COUNT(steps))] : step_allocate)(slot);
    }
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->address) {
            step_read(slot);
            step_free(slot);
        }
    }
}

CASE(random, random_sequences, ANY_FREE)
{
    background = new_stream();
    uint64_t first = setting("CONFORMANCE_FIRST_SEED", 1);
    for (uint64_t seed = first; seed < first + setting("CONFORMANCE_SEEDS", 2); seed++)
        run_sequence(seed);
    MUST(cuStreamDestroy(background));
}
