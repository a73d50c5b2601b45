#include "memory.h"

#include "../cudasim.h"
#include "call.h"
#include "capture.h"
#include "context.h"
#include "mempool.h"

#include <search.h>

static void *spans;
static cudasim_free_callback _Atomic free_callback;
static void *_Atomic free_callback_user;

struct sim_home sim_home_here(enum sim_kind kind, unsigned flags)
{
    return (struct sim_home){kind, sim_current()->root, sim_current()->device, flags};
}

static void release(void *handle)
{
    struct sim_allocation *allocation = handle;
    tdelete(&allocation->span, &spans, sim_span_compare);
    sim_region_give_back(allocation->region, allocation->span);
}

static struct sim_allocation *record(struct sim_region *region, struct sim_span span)
{
    static uint64_t last_id;
    struct sim_allocation *allocation =
        sim_object_new(SIM_ALLOCATION, sizeof *allocation, region->home.context, release);
    if (!allocation) {
        sim_region_give_back(region, span);
        return NULL;
    }
    allocation->span = span;
    allocation->home = region->home;
    allocation->region = region;
    allocation->id = ++last_id;
    allocation->sync_memops = region->home.kind == SIM_MANAGED;
    if (tsearch(&allocation->span, &spans, sim_span_compare))
        return allocation;
    sim_object_delete(allocation);
    return NULL;
}

struct sim_allocation *sim_allocate(struct sim_home home, size_t size)
{
    struct sim_region *region;
    CUdeviceptr address;
    if (sim_region_take(home, size, &region, &address) != CUDA_SUCCESS)
        return NULL;
    return record(region, (struct sim_span){address, size});
}

struct sim_allocation *sim_allocation_adopt(struct sim_home home, struct sim_span pages,
                                            struct sim_span span)
{
    struct sim_region *region = sim_region_adopt(home, pages);
    return region ? record(region, span) : NULL;
}

struct sim_allocation *sim_allocation_overlapping(struct sim_span span)
{
    char **found = tfind(&span, &spans, sim_span_compare);
    return found ? (void *)(*found - offsetof(struct sim_allocation, span)) : NULL;
}

struct sim_allocation *sim_allocation_holding(CUdeviceptr address)
{
    return sim_allocation_overlapping((struct sim_span){address, 1});
}

struct sim_allocation *sim_allocation_at(CUdeviceptr base)
{
    struct sim_allocation *allocation = sim_allocation_holding(base);
    return allocation && allocation->span.base == base ? allocation : NULL;
}

bool sim_allocation_is_on_host(const struct sim_allocation *allocation)
{
    return allocation->home.kind == SIM_PINNED || allocation->home.kind == SIM_REGISTERED;
}

bool sim_allocation_is_freeable(const struct sim_allocation *allocation)
{
    if (!allocation || allocation->free_queued)
        return false;
    enum sim_kind kind = allocation->home.kind;
    return kind == SIM_DEVICE || kind == SIM_MANAGED || kind == SIM_ASYNC ||
           kind == SIM_GRAPH_MEMORY || allocation->pool;
}

CUmemoryPool sim_allocation_pool(const struct sim_allocation *allocation)
{
    return allocation->home.kind == SIM_GRAPH_MEMORY ? NULL : allocation->pool;
}

bool sim_in_bounds(CUdeviceptr address, size_t size)
{
    const struct sim_allocation *allocation = sim_allocation_holding(address);
    if (allocation && allocation->home.kind == SIM_VMM)
        return sim_region_is_mapped(address, size);
    return allocation && sim_span_holds(allocation->span, address, size);
}

CUresult sim_allocation_free_when_idle(struct sim_allocation *allocation)
{
    CUdeviceptr base = allocation->span.base;
    uint64_t id = allocation->id;
    if (allocation->home.context)
        SIM_TRY(sim_context_wait_for_users(allocation->home.context));
    allocation = sim_allocation_at(base);
    SIM_REQUIRE(allocation && allocation->id == id);
    sim_mempool_use(sim_allocation_pool(allocation), -(int64_t)allocation->span.size);
    sim_object_delete(allocation);
    return CUDA_SUCCESS;
}

static CUresult allocate_here(CUdeviceptr *address, enum sim_kind kind, size_t size)
{
    SIM_REQUIRE(address);
    *address = 0;
    SIM_REQUIRE(size);
    struct sim_allocation *allocation = sim_allocate(sim_home_here(kind, 0), size);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocation->span.base;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    if (address)
        *address = 0;
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    return allocate_here(address, SIM_DEVICE, size);
}

CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                         unsigned element_size)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    SIM_REQUIRE(pitch && width && height);
    SIM_REQUIRE(element_size == 4 || element_size == 8 || element_size == 16);
    size_t row = sim_round_up(width, SIM_UNIT), size;
    if (row < width || __builtin_mul_overflow(row, height, &size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    SIM_TRY(allocate_here(address, SIM_DEVICE, size));
    *pitch = row;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    SIM_REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
    return allocate_here(address, SIM_MANAGED, size);
}

void cudasim_set_free_callback(cudasim_free_callback callback, void *user)
{
    free_callback_user = user;
    free_callback = callback;
}

static void run_free_callback(CUdeviceptr address)
{
    static _Thread_local bool inside;
    cudasim_free_callback callback = free_callback;
    if (!callback || inside)
        return;
    inside = true;
    callback(address, free_callback_user);
    inside = false;
}

CUresult cuMemFree(CUdeviceptr address)
{
    run_free_callback(address);
    SIM_ENTER(SIM_NO_FAULT | SIM_NO_CAPTURE);
    if (!address)
        return CUDA_SUCCESS;
    struct sim_allocation *allocation = sim_allocation_at(address);
    if (!allocation && sim_current())
        SIM_TRY(sim_context_check(sim_current()));
    SIM_REQUIRE(sim_allocation_is_freeable(allocation));
    return sim_allocation_free_when_idle(allocation);
}
