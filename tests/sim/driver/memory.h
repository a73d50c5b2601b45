/* Allocations of every kind, found by any address inside the size that was asked for. */
#ifndef SIM_MEMORY_H
#define SIM_MEMORY_H

#include "object.h"
#include "region.h"

struct sim_allocation {
    struct sim_object object;
    struct sim_span span;
    struct sim_home home;
    struct sim_region *region;
    uint64_t id;
    bool sync_memops;
    bool free_queued;
    CUmemoryPool pool;           /* if it is stream-ordered */
    void *physical;              /* SIM_VMM */
    int opens;                   /* SIM_IMPORTED */
    uint64_t exporter, exported; /* SIM_IMPORTED: the process, and its id for the allocation */
};

/* The current context's home for a kind of memory. */
struct sim_home sim_home_here(enum sim_kind kind, unsigned flags);

/* NULL when device or host memory runs out. */
struct sim_allocation *sim_allocate(struct sim_home home, size_t size);

/* An allocation in pages that the caller has mapped. Imported pages are unmapped with it. */
struct sim_allocation *sim_allocation_adopt(struct sim_home home, struct sim_span pages,
                                            struct sim_span span);

struct sim_allocation *sim_allocation_holding(CUdeviceptr address);
struct sim_allocation *sim_allocation_overlapping(struct sim_span span);
struct sim_allocation *sim_allocation_at(CUdeviceptr base);
bool sim_allocation_is_on_host(const struct sim_allocation *allocation);

/* Whether cuMemFree and cuMemFreeAsync take it. */
bool sim_allocation_is_freeable(const struct sim_allocation *allocation);

/* The pool whose figures count it, or NULL. */
CUmemoryPool sim_allocation_pool(const struct sim_allocation *allocation);

/* Whether the bytes lie in one allocation, or in neighbouring virtual-memory mappings. */
bool sim_in_bounds(CUdeviceptr address, size_t size);

/* Waits for all work that could use the allocation, dropping the lock, and then frees it. */
CUresult sim_allocation_free_when_idle(struct sim_allocation *allocation);

#endif
