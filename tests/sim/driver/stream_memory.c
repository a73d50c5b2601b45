/* Stream-ordered allocation. Compiled twice. Memory allocated during a capture stays valid through
 * every launch, until a free outside the graph ends it. */
#include "call.h"
#include "capture.h"
#include "context.h"
#include "memory.h"
#include "mempool.h"
#include "stream.h"

static bool is_capturing(CUstream stream)
{
    return stream->capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream)
{
    SIM_REQUIRE(address);
    if (!is_capturing(stream))
        SIM_TRY(sim_capture_check_unsafe_call());
    *address = 0;
    if (!size)
        return CUDA_SUCCESS;
    struct sim_home home = {.kind = is_capturing(stream) ? SIM_GRAPH_MEMORY : pool->kind,
                            .device = pool->device};
    struct sim_allocation *allocation = sim_allocate(home, size);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->pool = pool;
    if (is_capturing(stream))
        SIM_TRY(
            sim_capture_record(stream, &(struct sim_work){.graph_memory = allocation->span.base}));
    else
        sim_mempool_use(pool, (int64_t)size);
    *address = allocation->span.base;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    CUmemoryPool pool;
    SIM_TRY(sim_mempool_default(&pool, stream->object.owner->device));
    return allocate(address, size, pool, stream);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    SIM_REQUIRE(sim_object_find(pool, SIM_POOL));
    return allocate(address, size, pool, stream);
}

static CUresult run_free(const uint64_t *arguments)
{
    struct sim_allocation *allocation = sim_allocation_at(arguments[0]);
    if (allocation && allocation->id == arguments[1])
        sim_object_delete(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_stream_resolve(&stream));
    if (!address)
        return CUDA_SUCCESS;
    struct sim_allocation *allocation = sim_allocation_at(address);
    if (is_capturing(stream)) {
        SIM_REQUIRE(allocation && allocation->home.kind == SIM_GRAPH_MEMORY);
        return sim_capture_record(stream, &(struct sim_work){0});
    }
    SIM_TRY(sim_capture_check_unsafe_call());
    SIM_REQUIRE(sim_allocation_is_freeable(allocation));
    if (allocation->home.kind == SIM_MANAGED && !allocation->pool)
        return CUDA_ERROR_NOT_SUPPORTED;
    allocation->free_queued = true;
    CUmemoryPool pool = sim_allocation_pool(allocation);
    int64_t size = (int64_t)allocation->span.size;
    struct sim_work work = {.run = run_free, .arguments = {address, allocation->id}};
    CUresult status = sim_stream_submit(stream, &work);
    if (status != CUDA_SUCCESS)
        allocation->free_queued = false;
    else
        sim_mempool_use(pool, -size);
    return status;
}
