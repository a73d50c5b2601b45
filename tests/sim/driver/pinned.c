/* Pinned and registered host memory. Its host and device addresses are equal. */
#include "call.h"
#include "memory.h"

enum {
    ALLOCATION_FLAGS =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED
};

static CUresult allocate_pinned(void **pointer, size_t size, unsigned flags)
{
    SIM_REQUIRE(pointer && !(flags & ~(unsigned)ALLOCATION_FLAGS));
    *pointer = NULL;
    if (!size)
        return CUDA_SUCCESS;
    struct sim_home home = sim_home_here(SIM_PINNED, flags & CU_MEMHOSTALLOC_WRITECOMBINED);
    struct sim_allocation *allocation = sim_allocate(home, size);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *pointer = (void *)allocation->span.base;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **pointer, size_t size)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    return allocate_pinned(pointer, size, 0);
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    return allocate_pinned(pointer, size, flags);
}

CUresult cuMemFreeHost(void *pointer)
{
    SIM_ENTER(SIM_NO_FAULT | SIM_NO_CAPTURE);
    if (!pointer)
        return CUDA_SUCCESS;
    struct sim_allocation *allocation = sim_allocation_at((uintptr_t)pointer);
    SIM_REQUIRE(allocation && allocation->home.kind == SIM_PINNED);
    return sim_allocation_free_when_idle(allocation);
}

CUresult cuMemHostRegister(void *pointer, size_t size, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    SIM_REQUIRE(pointer && size && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
    struct sim_span span = {(uintptr_t)pointer, size};
    const struct sim_allocation *other = sim_allocation_overlapping(span);
    if (other && other->home.kind == SIM_REGISTERED)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    SIM_REQUIRE(!other && !sim_region_is_mapped(span.base, 1));
    bool made = sim_allocation_adopt(sim_home_here(SIM_REGISTERED, 0), span, span);
    return made ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostUnregister(void *pointer)
{
    SIM_ENTER(SIM_NO_FAULT | SIM_NO_CAPTURE);
    struct sim_allocation *allocation = sim_allocation_holding((uintptr_t)pointer);
    if (!allocation)
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    SIM_REQUIRE(allocation->home.kind == SIM_REGISTERED);
    SIM_REQUIRE(allocation->span.base == (uintptr_t)pointer);
    return sim_allocation_free_when_idle(allocation);
}

CUresult cuMemHostGetFlags(unsigned *flags, void *pointer)
{
    SIM_ENTER(SIM_HEALTHY);
    const struct sim_allocation *allocation = sim_allocation_holding((uintptr_t)pointer);
    SIM_REQUIRE(flags && allocation && sim_allocation_is_on_host(allocation));
    *flags = allocation->home.flags | CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    const struct sim_allocation *allocation = sim_allocation_holding((uintptr_t)pointer);
    SIM_REQUIRE(address && flags == 0 && allocation && sim_allocation_is_on_host(allocation));
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}
