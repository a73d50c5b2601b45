/* Virtual memory management. Physical memory is a stretch of one sparse file, so two mappings of
 * a handle show the same bytes. */
#include "call.h"
#include "device.h"
#include "memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct physical {
    struct sim_object object;
    CUmemAllocationProp properties;
    off_t offset;
    size_t size;
    int handles, mappings;
};

struct reservation {
    struct sim_object object;
    struct sim_span span;
};

static int backing_file = -1;
static off_t backing_size;

static bool is_whole_pages(size_t size)
{
    return size && size % SIM_PAGE == 0;
}

static size_t charge_for(const CUmemAllocationProp *properties, size_t size)
{
    return properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE ? size : 0;
}

static struct physical *find_physical(CUmemGenericAllocationHandle handle)
{
    struct physical *physical = sim_object_find((void *)handle, SIM_PHYSICAL);
    return physical && physical->handles ? physical : NULL;
}

static void delete_if_unused(struct physical *physical)
{
    if (physical->handles || physical->mappings)
        return;
    fallocate(backing_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, physical->offset,
              (off_t)physical->size);
    sim_device_refund(physical->properties.location.id,
                      charge_for(&physical->properties, physical->size));
    sim_object_delete(physical);
}

static struct reservation *find_reservation(CUdeviceptr address, size_t size)
{
    struct reservation *found = sim_object_first(SIM_RESERVATION);
    while (found && !sim_span_holds(found->span, address, size))
        found = sim_object_next(found);
    return found;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(granularity && properties && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = SIM_PAGE;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(handle && is_whole_pages(size) && properties && flags == 0);
    SIM_TRY(sim_device_check(properties->location.id));
    SIM_TRY(sim_device_charge(properties->location.id, charge_for(properties, size)));
    if (backing_file < 0)
        backing_file = memfd_create("cudasim-vmm", MFD_CLOEXEC);
    struct physical *physical = NULL;
    if (ftruncate(backing_file, backing_size + (off_t)size) == 0)
        physical = sim_object_new(SIM_PHYSICAL, sizeof *physical, NULL, NULL);
    if (!physical) {
        sim_device_refund(properties->location.id, charge_for(properties, size));
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    physical->properties = *properties;
    physical->offset = backing_size;
    physical->size = size;
    physical->handles = 1;
    backing_size += (off_t)size;
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    SIM_ENTER(SIM_DRIVER);
    struct physical *physical = find_physical(handle);
    SIM_REQUIRE(physical);
    physical->handles--;
    delete_if_unused(physical);
    return CUDA_SUCCESS;
}

/* The descriptor holds no memory here. The driver too leaves that out of the process's figure. */
CUresult cuMemExportToShareableHandle(void *descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(descriptor && find_physical(handle) &&
                type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && !flags);
    *(int *)descriptor = open("/dev/null", O_RDWR | O_CLOEXEC);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    SIM_ENTER(SIM_DRIVER);
    const struct sim_allocation *mapping = sim_allocation_holding((uintptr_t)address);
    SIM_REQUIRE(handle && mapping && mapping->physical);
    ((struct physical *)mapping->physical)->handles++;
    *handle = (uintptr_t)mapping->physical;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle)
{
    SIM_ENTER(SIM_DRIVER);
    const struct physical *physical = find_physical(handle);
    SIM_REQUIRE(properties && physical);
    *properties = physical->properties;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    SIM_ENTER(SIM_DRIVER);
    (void)hint;
    SIM_REQUIRE(address && is_whole_pages(size) && !(alignment & (alignment - 1)) && flags == 0);
    CUdeviceptr base =
        sim_map_aligned(size, alignment > SIM_PAGE ? alignment : SIM_PAGE, PROT_NONE);
    if (!base)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct reservation *made = sim_object_new(SIM_RESERVATION, sizeof *made, NULL, NULL);
    if (!made) {
        munmap((void *)base, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    made->span = (struct sim_span){base, size};
    *address = base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    SIM_ENTER(SIM_DRIVER);
    struct reservation *found = find_reservation(address, size);
    SIM_REQUIRE(found && found->span.size == size && !sim_allocation_overlapping(found->span));
    munmap((void *)address, size);
    sim_object_delete(found);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    SIM_ENTER(SIM_DRIVER);
    struct physical *physical = find_physical(handle);
    struct sim_span span = {address, size};
    SIM_REQUIRE(physical && is_whole_pages(size) && size <= physical->size && !offset && !flags);
    SIM_REQUIRE(is_whole_pages(address) && find_reservation(address, size));
    SIM_REQUIRE(!sim_allocation_overlapping(span));
    if (mmap((void *)address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, backing_file,
             physical->offset) == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct sim_home home = {.kind = SIM_VMM, .device = physical->properties.location.id};
    struct sim_allocation *mapping = sim_allocation_adopt(home, span, span);
    if (!mapping)
        return CUDA_ERROR_OUT_OF_MEMORY;
    mapping->physical = physical;
    physical->mappings++;
    return CUDA_SUCCESS;
}

/* Mappings are readable and writable from the start. */
CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(access && count && find_reservation(address, size) && sim_in_bounds(address, size));
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(is_whole_pages(size) && find_reservation(address, size));
    SIM_REQUIRE(sim_allocation_at(address));
    const struct sim_allocation *last = sim_allocation_holding(address + size - 1);
    SIM_REQUIRE(last && last->span.base + last->span.size == address + size);
    struct sim_allocation *mapping;
    while ((mapping = sim_allocation_overlapping((struct sim_span){address, size}))) {
        struct physical *physical = mapping->physical;
        sim_object_delete(mapping);
        physical->mappings--;
        delete_if_unused(physical);
    }
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    bool closed = mmap((void *)address, size, PROT_NONE, flags, -1, 0) != MAP_FAILED;
    return closed ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}
