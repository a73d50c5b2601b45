#include "region.h"

#include "call.h"
#include "device.h"

#include <search.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNITS_PER_PAGE (SIM_PAGE / SIM_UNIT)
#define LARGEST_REQUEST ((size_t)1 << 40)

static void *regions;
static struct sim_region *packed_regions;

int sim_span_compare(const void *a, const void *b)
{
    const struct sim_span *left = a, *right = b;
    if (left->base < right->base)
        return right->base - left->base >= left->size ? -1 : 0;
    return left->base - right->base >= right->size ? 1 : 0;
}

bool sim_span_holds(struct sim_span span, CUdeviceptr address, size_t size)
{
    return address - span.base < span.size && size <= span.size - (address - span.base);
}

/* The driver hands a freed address out again. Linux does too, but an emulator needs the hint. */
static void *last_unmapped;

CUdeviceptr sim_map_aligned(size_t size, size_t alignment, int protection)
{
    if (size > LARGEST_REQUEST)
        return 0;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *start = mmap(last_unmapped, size + alignment, protection, flags, -1, 0);
    if (start == MAP_FAILED)
        return 0;
    size_t lead = sim_round_up((uintptr_t)start, alignment) - (uintptr_t)start;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + size, alignment - lead);
    /* One touched byte should not cost a huge page. */
    madvise(start + lead, size, MADV_NOHUGEPAGE);
    return (uintptr_t)start + lead;
}

struct sim_region *sim_region_adopt(struct sim_home home, struct sim_span span)
{
    static uint64_t last_id;
    struct sim_region *region = malloc(sizeof *region);
    if (!region)
        return NULL;
    *region = (struct sim_region){.span = span, .home = home, .id = ++last_id, .shared_file = -1};
    struct sim_region **entry = tsearch(region, &regions, sim_span_compare);
    if (entry && *entry == region)
        return region;
    free(region);
    return NULL;
}

CUresult sim_region_charge(struct sim_region *region)
{
    SIM_TRY(sim_device_charge(region->home.device, region->span.size - region->charged));
    region->charged = region->span.size;
    return CUDA_SUCCESS;
}

static void destroy(struct sim_region *region)
{
    tdelete(region, &regions, sim_span_compare);
    if (region->home.kind != SIM_REGISTERED && region->home.kind != SIM_VMM) {
        last_unmapped = (void *)region->span.base;
        munmap(last_unmapped, region->span.size);
    }
    if (region->shared_file >= 0)
        close(region->shared_file);
    sim_device_refund(region->home.device, region->charged);
    free(region->taken);
    free(region);
}

static struct sim_region *create(struct sim_home home, size_t size)
{
    CUdeviceptr base = sim_map_aligned(size, SIM_PAGE, PROT_READ | PROT_WRITE);
    if (!base)
        return NULL;
    struct sim_region *region = sim_region_adopt(home, (struct sim_span){base, size});
    if (!region) {
        munmap((void *)base, size);
        return NULL;
    }
    bool on_device =
        home.kind == SIM_DEVICE || home.kind == SIM_ASYNC || home.kind == SIM_ARRAY_DATA;
    if (on_device && sim_region_charge(region) != CUDA_SUCCESS) {
        destroy(region);
        return NULL;
    }
    return region;
}

static struct sim_region *create_packed(struct sim_home home)
{
    struct sim_region *region = create(home, SIM_PAGE);
    if (!region)
        return NULL;
    region->taken = calloc(UNITS_PER_PAGE, 1);
    if (!region->taken) {
        destroy(region);
        return NULL;
    }
    region->free_units = UNITS_PER_PAGE;
    region->next = packed_regions;
    packed_regions = region;
    return region;
}

/* First fit. Returns 0 if there is no gap that large. */
static CUdeviceptr take_units(struct sim_region *region, size_t units)
{
    unsigned char *end = region->taken + UNITS_PER_PAGE;
    unsigned char *gap = memchr(region->taken, 0, UNITS_PER_PAGE);
    while (gap && units <= (size_t)(end - gap)) {
        unsigned char *obstacle = memrchr(gap, 1, units);
        if (!obstacle) {
            memset(gap, 1, units);
            region->free_units -= units;
            return region->span.base + (size_t)(gap - region->taken) * SIM_UNIT;
        }
        gap = memchr(obstacle, 0, (size_t)(end - obstacle));
    }
    return 0;
}

static bool same_home(struct sim_home a, struct sim_home b)
{
    return a.kind == b.kind && a.context == b.context && a.device == b.device && a.flags == b.flags;
}

CUresult sim_region_take(struct sim_home home, size_t size, struct sim_region **result,
                         CUdeviceptr *address)
{
    if (size > LARGEST_REQUEST)
        return CUDA_ERROR_OUT_OF_MEMORY;
    bool packed = size <= SIM_PAGE / 2;
    size_t units = sim_round_up(size, SIM_UNIT) / SIM_UNIT;
    for (struct sim_region *region = packed_regions; packed && region; region = region->next) {
        if (region->free_units < units || !same_home(region->home, home))
            continue;
        *result = region;
        *address = take_units(region, units);
        if (*address)
            return CUDA_SUCCESS;
    }
    *result = packed ? create_packed(home) : create(home, sim_round_up(size, SIM_PAGE));
    if (!*result)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = packed ? take_units(*result, units) : (*result)->span.base;
    return CUDA_SUCCESS;
}

void sim_region_give_back(struct sim_region *region, struct sim_span span)
{
    if (region->taken) {
        size_t units = sim_round_up(span.size, SIM_UNIT) / SIM_UNIT;
        memset(region->taken + (span.base - region->span.base) / SIM_UNIT, 0, units);
        region->free_units += units;
        if (region->free_units < UNITS_PER_PAGE)
            return;
        struct sim_region **link = &packed_regions;
        while (*link != region)
            link = &(*link)->next;
        *link = region->next;
    }
    destroy(region);
}

bool sim_region_is_mapped(CUdeviceptr address, size_t size)
{
    for (;;) {
        struct sim_span **found = tfind(&(struct sim_span){address, 1}, &regions, sim_span_compare);
        if (!found)
            return false;
        size_t rest = (*found)->base + (*found)->size - address;
        if (size <= rest)
            return true;
        address += rest;
        size -= rest;
    }
}
