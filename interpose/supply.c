#include "interpose/supply.h"

#include "interpose/contexts.h"
#include "interpose/coverage.h"
#include "interpose/options.h"
#include "interpose/parking.h"
#include "interpose/sanitizer.h"

#include <time.h>

/* Other threads may take what a trim has just released. */
enum { MOST_TRIES = 8 };

static uint64_t less_or_zero(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

bool supply_promise(int device, uint64_t bytes)
{
    struct device *record = &books.devices[device];
    if (record->limit != NO_LIMIT &&
        bytes > less_or_zero(record->limit, *held_bytes(device) + record->promised_bytes))
        return false;
    record->promised_bytes += bytes;
    return true;
}

void supply_settle(int device, uint64_t bytes)
{
    books.devices[device].promised_bytes -= bytes;
}

static struct supply *supply_of(const struct source *source)
{
    return (struct supply *)source->pool.group;
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static CUresult allocate_slab(const struct source *source, CUcontext handle, struct slab *slab,
                              uint64_t *duration_ns)
{
    bool pushed;
    int mode = driver_relax();
    CUresult result = driver_enter(handle, &pushed);
    uint64_t start = now_ns();
    if (result == CUDA_SUCCESS)
        result = driver_allocate(source->is_pinned, source->flags, slab->size, &slab->base);
    *duration_ns = now_ns() - start;
    if (result == CUDA_SUCCESS && !source->is_pinned)
        slab->tag = sanitizer_add_slab(slab->base, slab->size);
    driver_leave(pushed);
    driver_restore(mode);
    return result;
}

static int acquire(void *self, struct slab *slab)
{
    struct source *source = self;
    struct context *context = source->context;
    CUcontext handle = context->handle;
    int device = context->device;
    uint64_t generation = context->generation, duration_ns;
    uint64_t charge = source->is_pinned ? 0 : slab->size;
    if (!handle)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (!supply_promise(device, charge))
        return POOL_NO_MEMORY;
    struct supply *supply = supply_of(source);
    supply->acquiring++;
    books_unlock();
    this_thread.awaited++;
    CUresult result = allocate_slab(source, handle, slab, &duration_ns);
    this_thread.awaited--;
    books_lock();
    books_await_teardowns();
    supply->acquiring--;
    supply_settle(device, charge);
    if (context->generation != generation)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? POOL_NO_MEMORY : (int)result;
    if (!supply->fastest_ns || duration_ns < supply->fastest_ns)
        supply->fastest_ns = duration_ns;
    *held_bytes(device) += charge;
    books_change_layout();
    return POOL_OK;
}

static void release(void *self, const struct slab *slab)
{
    const struct source *source = self;
    struct supply *supply = supply_of(source);
    int device = source->context->device;
    bool is_pinned = source->is_pinned, pushed;
    CUcontext handle = source->context->handle;
    unsigned long long id = source->context->id;
    supply->releasing++;
    books_begin_foreign_call();
    books_unlock();
    int mode = driver_relax();
    /* A free needs no context, but a tool that watches it may. */
    (void)driver_enter(handle, &pushed);
    sanitizer_remove_slab(slab->tag);
    /* After an unseen reset, the address may be another allocation's. */
    if (!coverage_gap() || driver_context_id(handle) == id)
        driver_free(is_pinned, slab->base);
    driver_leave(pushed);
    driver_restore(mode);
    books_lock();
    books_end_foreign_call();
    supply->releasing--;
    books.slabs_released++;
    *held_bytes(device) -= is_pinned ? 0 : slab->size;
}

void supply_attach(struct source *source, struct context *context, bool is_pinned, unsigned flags)
{
    struct supply *supply = is_pinned ? &books.pinned : &books.devices[context->device].supply;
    source->pool.group = &supply->group;
    source->pool.backend = (struct pool_backend){acquire, release, source};
    source->context = context;
    source->is_pinned = is_pinned;
    source->flags = flags;
}

void supply_forget(struct source *source)
{
    int device = source->context->device;
    for (const struct slab *slab = source->pool.slabs; slab; slab = slab->next)
        if (slab->use == SLAB_KEPT)
            books.devices[device].has_reserved = false;
    uint64_t bytes = pool_forget(&source->pool);
    *held_bytes(device) -= source->is_pinned ? 0 : bytes;
}

void supply_shed(struct pool_group *group)
{
    books_lock();
    books_await_teardowns();
    pool_group_shed(group);
    books_unlock();
}

/* Locked. */
static uint64_t trim(struct supply *supply)
{
    /* A slab that is on its way may have room for the caller. */
    if (!this_thread.awaited)
        books_await_zero(&supply->acquiring);
    books_await_teardowns();
    uint64_t bytes = pool_group_trim(&supply->group);
    if (!this_thread.awaited)
        books_await_zero(&supply->releasing);
    return bytes;
}

uint64_t supply_trim(int device)
{
    uint64_t bytes = 0;
    if (device != PINNED_MEMORY)
        parking_drain(device);
    books_lock();
    if (device == PINNED_MEMORY)
        bytes = trim(&books.pinned);
    for (int i = 0; i < MAX_DEVICES; i++)
        if (device == EVERY_DEVICE || device == i)
            bytes += trim(&books.devices[i].supply);
    books_unlock();
    return bytes;
}

bool supply_reclaim(int device, struct retry *retry)
{
    if (++retry->tries > MOST_TRIES)
        return false;
    uint64_t before = retry->slabs_released;
    /* Pinned memory needs page tables on the GPU, and on Tegra the two kinds are one. */
    if (!supply_trim(device))
        supply_trim(device == PINNED_MEMORY ? EVERY_DEVICE : PINNED_MEMORY);
    /* Another thread's trim may have come just after our failure, and left ours nothing. */
    books_lock();
    retry->slabs_released = books.slabs_released;
    books_unlock();
    return retry->slabs_released > before;
}

CUresult supply_get_info(struct call *call)
{
    CUresult result = call_driver(call);
    struct context *context = result == CUDA_SUCCESS ? context_current() : NULL;
    if (!context)
        return result;
    size_t *free_bytes = (size_t *)call->args[0], *total_bytes = (size_t *)call->args[1];
    const struct device *device = &books.devices[context->device];
    parking_poll();
    books_lock();
    uint64_t spare =
        pool_group_releasable(&device->supply.group) + pool_reserve_left(&context->source.pool);
    uint64_t allowed = less_or_zero(device->limit, *held_bytes(context->device) - spare);
    uint64_t limit = device->limit, capacity = device->capacity;
    books_unlock();
    allowed = allowed < capacity ? allowed : capacity;
    if (free_bytes)
        *free_bytes = *free_bytes + spare < allowed ? *free_bytes + spare : allowed;
    if (total_bytes && *total_bytes > limit)
        *total_bytes = limit;
    return result;
}
