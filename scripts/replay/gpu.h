/* One imagined GPU: the real pool, driven as the library drives it, over a driver that only counts
 * bytes. It follows the options in force. */
#pragma once

#include "pool/policy.h"

/* Starts zeroed, and must not move. */
struct gpu {
    uint64_t capacity;
    struct limit limit;
    uint64_t held_bytes, peak_held_bytes; /* slabs and unpooled blocks */
    uint64_t unpooled_allocations, unpooled_frees;
    uint64_t refused_initial_bytes; /* CUDAPOOL_INITIAL_SIZE, if it did not fit */
    uint64_t next_address;
    bool has_reserved;
    struct directory directory;
    struct pool_group group;
    struct pool pool;
};

void gpu_start(struct gpu *gpu, uint64_t capacity);

/* Returns a pool status. On POOL_OK, *range is NULL if the driver served the block. */
int gpu_allocate(struct gpu *gpu, uint64_t size, struct range **range);
void gpu_free(struct gpu *gpu, uint64_t size, struct range *range);
