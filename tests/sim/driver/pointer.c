/* What the driver says about an address. */
#include "call.h"
#include "memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NO_DEVICE = -2 };

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    SIM_ENTER(SIM_CONTEXT);
    const struct sim_allocation *allocation = sim_allocation_holding(address);
    if (base)
        *base = allocation ? allocation->span.base : 0;
    if (size)
        *size = allocation ? allocation->span.size : 0;
    return allocation ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* The bytes that an attribute's value takes, or 0 if the attribute is not modelled. */
static size_t width_of(CUpointer_attribute attribute)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_MAPPED:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return sizeof(uint32_t);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
        return 0;
    default:
        return attribute && attribute <= CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID ? sizeof(uint64_t)
                                                                              : 0;
    }
}

static uint64_t value_of(CUpointer_attribute attribute, const struct sim_allocation *allocation,
                         CUdeviceptr address)
{
    bool on_host = sim_allocation_is_on_host(allocation);
    enum sim_kind kind = allocation->home.kind;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return (uintptr_t)allocation->home.context;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return address;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return on_host || kind == SIM_MANAGED ? address : 0;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return allocation->sync_memops;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return allocation->id;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return kind == SIM_MANAGED;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return (uint64_t)allocation->home.device;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return kind == SIM_DEVICE;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return allocation->span.base;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return allocation->span.size;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return 1;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return (uintptr_t)allocation->pool;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return allocation->region->span.size;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return allocation->region->span.base;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return allocation->region->id;
    default:
        return 0;
    }
}

static void store(void *data, CUpointer_attribute attribute, uint64_t value)
{
    memcpy(data, &value, width_of(attribute)); /* every CUDA host is little-endian */
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    SIM_ENTER(SIM_DRIVER);
    const struct sim_allocation *allocation = sim_allocation_holding(address);
    SIM_REQUIRE(data && allocation && width_of(attribute));
    uint64_t value = value_of(attribute, allocation, address);
    store(data, attribute, value);
    SIM_REQUIRE(value || attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER);
    return CUDA_SUCCESS;
}

static void store_for_unknown(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER)
        store(data, attribute, address);
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
        store(data, attribute, (uint64_t)NO_DEVICE);
    else if (attribute != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR &&
             attribute != CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        store(data, attribute, 0);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data,
                                CUdeviceptr address)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(count && attributes && data);
    const struct sim_allocation *allocation = sim_allocation_holding(address);
    for (unsigned i = 0; i < count; i++) {
        SIM_REQUIRE(data[i] && width_of(attributes[i]));
        if (allocation)
            store(data[i], attributes[i], value_of(attributes[i], allocation, address));
        else
            store_for_unknown(data[i], attributes[i], address);
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    SIM_ENTER(SIM_DRIVER);
    struct sim_allocation *allocation = sim_allocation_holding(address);
    SIM_REQUIRE(value && allocation && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    allocation->sync_memops = *(const unsigned char *)value;
    return CUDA_SUCCESS;
}

/* The descriptor has the right size, but does not show the memory's bytes. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    SIM_ENTER(SIM_HEALTHY);
    const struct sim_allocation *allocation = sim_allocation_holding(address);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    SIM_REQUIRE(handle && type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags <= 1);
    SIM_REQUIRE(allocation && (allocation->home.kind == SIM_DEVICE || allocation->physical));
    SIM_REQUIRE(size && size % page == 0 && address % page == 0);
    SIM_REQUIRE(sim_span_holds(allocation->region->span, address, size));
    int file = memfd_create("cudasim-dma-buf", MFD_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    if (ftruncate(file, (off_t)size) != 0) {
        close(file);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    *(int *)handle = file;
    return CUDA_SUCCESS;
}
