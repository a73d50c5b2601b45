/* Memory shared between processes. The first export moves a region into a memory file, which an
 * importer opens through /proc. */
#include "call.h"
#include "memory.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fills the handle, and every byte is checked: an interposer has no spare ones to borrow. */
struct contents {
    uint64_t process, file, inode, allocation, region_size, offset, size, checksum;
};
_Static_assert(sizeof(struct contents) == sizeof(CUipcMemHandle), "a handle is 64 bytes");

static uint64_t checksum_of(const struct contents *contents)
{
    uint64_t sum = 1;
    for (size_t i = 0; i < offsetof(struct contents, checksum); i++)
        sum = sum * 1000003 + ((const unsigned char *)contents)[i];
    return sum;
}

/* Skips untouched pages, so that exporting a large allocation stays cheap. */
static bool copy_touched_pages(struct sim_span span, int file)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char resident[SIM_PAGE / 4096];
    for (size_t start = 0; start < span.size; start += SIM_PAGE) {
        if (mincore((void *)(span.base + start), SIM_PAGE, resident) != 0)
            memset(resident, 1, sizeof resident);
        for (size_t i = 0; i < SIM_PAGE / page; i++) {
            size_t offset = start + i * page;
            if ((resident[i] & 1) &&
                pwrite(file, (void *)(span.base + offset), page, (off_t)offset) != (ssize_t)page)
                return false;
        }
    }
    return true;
}

static bool map_file(struct sim_span span, int file)
{
    return mmap((void *)span.base, span.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                0) != MAP_FAILED;
}

static CUresult share(struct sim_region *region)
{
    if (region->shared_file >= 0)
        return CUDA_SUCCESS;
    int file = memfd_create("cudasim-ipc", MFD_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    if (ftruncate(file, (off_t)region->span.size) != 0 || !copy_touched_pages(region->span, file) ||
        !map_file(region->span, file)) {
        close(file);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    region->shared_file = file;
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    SIM_ENTER(SIM_HEALTHY);
    const struct sim_allocation *allocation = sim_allocation_holding(address);
    SIM_REQUIRE(handle && allocation && allocation->home.kind == SIM_DEVICE);
    struct sim_region *region = allocation->region;
    SIM_TRY(share(region));
    struct stat status;
    if (fstat(region->shared_file, &status) != 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    struct contents contents = {.process = (uint64_t)getpid(),
                                .file = (uint64_t)region->shared_file,
                                .inode = status.st_ino,
                                .allocation = allocation->id,
                                .region_size = region->span.size,
                                .offset = allocation->span.base - region->span.base,
                                .size = allocation->span.size};
    contents.checksum = checksum_of(&contents);
    memcpy(handle, &contents, sizeof contents);
    return CUDA_SUCCESS;
}

static struct sim_allocation *find_import(const struct contents *contents, CUcontext context)
{
    struct sim_allocation *found = sim_object_first(SIM_ALLOCATION);
    while (found && (found->exporter != contents->process ||
                     found->exported != contents->allocation || found->home.context != context))
        found = sim_object_next(found);
    return found;
}

static CUresult map_exported(const struct contents *contents, struct sim_span *pages)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)contents->process, (int)contents->file);
    /* The exporter may have freed the memory and reused the descriptor for anything. */
    struct stat status;
    SIM_REQUIRE(stat(path, &status) == 0 && S_ISREG(status.st_mode));
    SIM_REQUIRE(status.st_ino == contents->inode);
    int file = open(path, O_RDWR | O_CLOEXEC);
    SIM_REQUIRE(file >= 0);
    pages->size = contents->region_size;
    pages->base = sim_map_aligned(pages->size, SIM_PAGE, PROT_NONE);
    bool mapped = pages->base && map_file(*pages, file);
    close(file);
    return mapped ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

static CUresult open_handle(CUdeviceptr *address, const CUipcMemHandle *handle, unsigned flags)
{
    struct contents contents;
    memcpy(&contents, handle, sizeof contents);
    SIM_REQUIRE(address && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    SIM_REQUIRE(contents.checksum == checksum_of(&contents));
    if (contents.process == (uint64_t)getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    struct sim_home home = sim_home_here(SIM_IMPORTED, 0);
    struct sim_allocation *import = find_import(&contents, home.context);
    if (!import) {
        struct sim_span pages;
        SIM_TRY(map_exported(&contents, &pages));
        struct sim_span span = {pages.base + contents.offset, contents.size};
        import = sim_allocation_adopt(home, pages, span);
        if (!import)
            return CUDA_ERROR_OUT_OF_MEMORY;
        import->exporter = contents.process;
        import->exported = contents.allocation;
    }
    import->opens++;
    *address = import->span.base;
    return CUDA_SUCCESS;
}

#undef cuIpcOpenMemHandle
CUresult cuIpcOpenMemHandle(CUdeviceptr *, CUipcMemHandle, unsigned);

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    return open_handle(address, &handle, flags);
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    SIM_ENTER(SIM_HEALTHY);
    return open_handle(address, &handle, flags);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    SIM_ENTER(SIM_HEALTHY);
    struct sim_allocation *import = sim_allocation_at(address);
    SIM_REQUIRE(import && import->opens);
    return --import->opens ? CUDA_SUCCESS : sim_allocation_free_when_idle(import);
}
