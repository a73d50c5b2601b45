#include "interpose/alloc/backend.h"

#include "interpose/alloc/job.h"
#include "interpose/base/coverage.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/sanitizer.h"

static CUresult allocate_slab(const struct cuda_pool *pool, CUcontext handle, struct slab *slab,
                              uint64_t *duration_ns)
{
    bool pushed;
    int mode = driver_relax();
    CUresult result = driver_enter(handle, &pushed);
    uint64_t start = clock_ns();
    if (result == CUDA_SUCCESS)
        result = driver_allocate(pool->is_pinned, pool->flags, slab->size, &slab->base);
    *duration_ns = clock_ns() - start;
    if (result == CUDA_SUCCESS && !pool->is_pinned)
        slab->tag = sanitizer_add_slab(slab->base, slab->size);
    driver_leave(pushed);
    driver_restore(mode);
    return result;
}

LOCKED static int acquire_relocking(void *self, struct slab *slab)
{
    struct cuda_pool *pool = self;
    struct context *context = pool->context;
    CUcontext handle = context->handle;
    int device = context->device;
    uint64_t generation = context->generation, duration_ns = 0;
    uint64_t charge = pool->is_pinned ? 0 : slab->size;
    if (!handle)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (!device_reserve(device, charge))
        return POOL_NO_MEMORY;
    struct cuda_group *group = group_of(pool);
    group->acquiring++;
    state_unlock();
    this_thread.blocking_calls++;
    CUresult result = !charge || job_admit(device, 0)
                          ? allocate_slab(pool, handle, slab, &duration_ns)
                          : CUDA_ERROR_OUT_OF_MEMORY;
    this_thread.blocking_calls--;
    state_lock();
    state_await_teardowns();
    group->acquiring--;
    device_unreserve(device, charge);
    if (context->generation != generation)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    if (result != CUDA_SUCCESS)
        return result == CUDA_ERROR_OUT_OF_MEMORY ? POOL_NO_MEMORY : (int)result;
    if (!group->fastest_ns || duration_ns < group->fastest_ns)
        group->fastest_ns = duration_ns;
    *held_bytes(device) += charge;
    state_change_layout();
    return POOL_OK;
}

LOCKED static void release_relocking(void *self, const struct slab *slab)
{
    const struct cuda_pool *pool = self;
    struct cuda_group *group = group_of(pool);
    int device = pool->context->device;
    bool is_pinned = pool->is_pinned, pushed;
    CUcontext handle = pool->context->handle;
    unsigned long long id = pool->context->id;
    group->releasing++;
    state_begin_foreign_call();
    state_unlock();
    int mode = driver_relax();
    /* A free needs no context, but a tool that watches it may. */
    (void)driver_enter(handle, &pushed);
    sanitizer_remove_slab(slab->tag);
    /* After an unseen reset, the address may be another allocation's. */
    if (!coverage_gap() || driver_context_id(handle) == id)
        driver_free(is_pinned, slab->base);
    driver_leave(pushed);
    driver_restore(mode);
    state_lock();
    state_end_foreign_call();
    group->releasing--;
    state.slabs_released++;
    *held_bytes(device) -= is_pinned ? 0 : slab->size;
}

void backend_attach(struct cuda_pool *pool, struct context *context, bool is_pinned, unsigned flags)
{
    struct cuda_group *group = is_pinned ? &state.pinned : &state.devices[context->device].group;
    pool->core.group = &group->core;
    pool->core.backend = (struct pool_backend){acquire_relocking, release_relocking, pool};
    pool->context = context;
    pool->is_pinned = is_pinned;
    pool->flags = flags;
}

void backend_forget(struct cuda_pool *pool)
{
    int device = pool->context->device;
    for (const struct slab *slab = pool->core.slabs; slab; slab = slab->next)
        if (slab->use == SLAB_KEPT)
            state.devices[device].has_reserved = false;
    uint64_t bytes = pool_forget(&pool->core);
    *held_bytes(device) -= pool->is_pinned ? 0 : bytes;
}
