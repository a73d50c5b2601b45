/* Regions: the mappings that allocations live in. A request of up to 1 MiB shares a 2 MiB region;
 * a larger one has its own. Pages cost nothing until they are touched. */
#ifndef SIM_REGION_H
#define SIM_REGION_H

#include <cuda.h>
#include <stdbool.h>

#define SIM_UNIT ((size_t)512)
#define SIM_PAGE ((size_t)2 << 20)

enum sim_kind {
    SIM_DEVICE,
    SIM_MANAGED,
    SIM_PINNED,
    SIM_ASYNC,
    SIM_GRAPH_MEMORY, /* takes device memory only once its graph is launched */
    SIM_ARRAY_DATA,
    SIM_IMPORTED,   /* another process's memory */
    SIM_REGISTERED, /* the program's own pages */
    SIM_VMM         /* part of an address reservation */
};

struct sim_span {
    CUdeviceptr base;
    size_t size;
};

/* Allocations share a region only if all of this is equal. */
struct sim_home {
    enum sim_kind kind;
    CUcontext context;
    CUdevice device;
    unsigned flags;
};

struct sim_region {
    struct sim_span span;
    struct sim_home home;
    uint64_t id;
    size_t charged;
    int shared_file; /* -1 until it is exported */
    /* Of a region that is shared by small allocations. */
    unsigned char *taken; /* one byte for each unit */
    size_t free_units;
    struct sim_region *next;
};

static inline size_t sim_round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* For tsearch: overlapping spans are equal. */
int sim_span_compare(const void *a, const void *b);
bool sim_span_holds(struct sim_span span, CUdeviceptr address, size_t size);

/* Address space with the given protection, or 0. */
CUdeviceptr sim_map_aligned(size_t size, size_t alignment, int protection);

CUresult sim_region_take(struct sim_home home, size_t size, struct sim_region **region,
                         CUdeviceptr *address);
void sim_region_give_back(struct sim_region *region, struct sim_span span);

/* Takes device memory for the whole region, unless it has it. */
CUresult sim_region_charge(struct sim_region *region);

/* Makes a region of pages that are mapped already. */
struct sim_region *sim_region_adopt(struct sim_home home, struct sim_span span);
bool sim_region_is_mapped(CUdeviceptr address, size_t size);

#endif
