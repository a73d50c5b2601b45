/* A workload that carries on when a call fails, and keeps its own account of what is live. */
#include "device.h"

#include <cudapool.h>
#include <dlfcn.h>

static const struct memory requests[] = {
    {DEVICE, 1000, 0}, {DEVICE, 3 * MIB, 0}, {DEVICE, 5000, 0},    {DEVICE, 70 * MIB, 0},
    {PINNED, 1000, 0}, {DEVICE, 5 * MIB, 0}, {MANAGED, 2000, 0},   {ASYNC, 3000, 0},
    {VMM, 2 * MIB, 0}, {ARRAY, 4 * KIB, 0},  {PINNED, 3 * MIB, 0}, {REGISTERED, 4 * KIB, 0},
};

static const size_t stream_sizes[] = {6 * MIB, 6 * MIB, 700};

enum { PASSES = 3, STREAMS = COUNT(stream_sizes), PER_PASS = COUNT(requests) + STREAMS };

static struct slot {
    struct memory memory;
    CUstream stream; /* if it came from cudapool_malloc_async */
    bool is_live;
} slots[PASSES * PER_PASS];
static int failures;

static bool has_address(const struct slot *slot)
{
    return slot->is_live && slot->memory.kind != VMM && slot->memory.kind != ARRAY;
}

static void check_live_blocks(void)
{
    for (const struct slot *one = slots; one < slots + COUNT(slots); one++) {
        if (!has_address(one))
            continue;
        /* Faults if the memory went back to the driver. */
        ((volatile char *)one->memory.address)[one->memory.size - 1] = 1;
        for (const struct slot *other = slots; other < one; other++)
            CHECK(!has_address(other) ||
                  one->memory.address + one->memory.size <= other->memory.address ||
                  other->memory.address + other->memory.size <= one->memory.address);
    }
}

static void fill_slot(struct slot *slot)
{
    struct memory *memory = &slot->memory;
    slot->is_live = slot->stream ? !cudapool_malloc_async((void **)&memory->address, memory->size,
                                                          64 * KIB, slot->stream)
                                 : !memory_allocate(memory);
    failures += !slot->is_live;
    check_live_blocks();
}

static void empty_slot(struct slot *slot)
{
    if (!slot->is_live)
        return;
    slot->is_live = slot->stream ? cudapool_free_async((void *)slot->memory.address, slot->stream)
                                 : (int)memory_free(&slot->memory);
    failures += slot->is_live;
    check_live_blocks();
}

static void run_pass(struct slot *pass, size_t kept_every)
{
    CUstream streams[STREAMS] = {0};
    for (size_t i = 0; i < PER_PASS; i++) {
        bool on_stream = i >= COUNT(requests);
        pass[i].memory =
            on_stream ? (struct memory){ASYNC, stream_sizes[i - COUNT(requests)], 0} : requests[i];
        if (on_stream && !cuStreamCreate(&streams[i - COUNT(requests)], 0))
            pass[i].stream = streams[i - COUNT(requests)];
        fill_slot(&pass[i]);
    }
    for (size_t i = 0; i < PER_PASS; i++)
        if (i % kept_every)
            empty_slot(&pass[i]);
    for (size_t i = 0; i < STREAMS; i++)
        failures += streams[i] && cuStreamDestroy(streams[i]);
}

SCENARIO(survive_faults)
{
    /* Of libraries/failing_malloc.c, if it is preloaded. */
    long (*host_allocations)(void) = dlsym(RTLD_DEFAULT, "failing_malloc_count");
    void (*arm)(void) = dlsym(RTLD_DEFAULT, "failing_malloc_arm");
    /* A failed cuInit is for good. */
    CUresult first_try = try_gpu(0);
    if (first_try && try_gpu(0))
        return;
    show("started", 1);
    if (arm)
        arm();
    for (size_t pass = 0; pass < PASSES; pass++) {
        run_pass(&slots[pass * PER_PASS], pass + 3);
        if (pass == 1)
            MUST(cudapool_trim(0, NULL));
    }
    size_t live = 0;
    for (size_t i = 0; i < COUNT(slots); i++)
        live += slots[i].is_live ? slots[i].memory.size : 0;
    show("live", (long long)live);
    show("failures", failures);
    show("driver_calls", (long long)cudasim_calls(NULL));
    show("host_allocations", host_allocations ? host_allocations() : 0);
}
