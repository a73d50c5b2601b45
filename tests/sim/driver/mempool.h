/* The driver's own memory pools. What a pool keeps is only a figure: a free returns memory to the
 * device at once. */
#ifndef SIM_MEMPOOL_H
#define SIM_MEMPOOL_H

#include "object.h"
#include "region.h"

struct CUmemPoolHandle_st {
    struct sim_object object;
    CUdevice device;
    enum sim_kind kind; /* of its allocations */
    bool is_default;
    uint64_t used, reserved, release_threshold;
    uint64_t synchronizations; /* those that reserved takes into account */
};

CUresult sim_mempool_default(CUmemoryPool *pool, CUdevice device);

/* What the device's pools keep beyond their blocks. */
size_t sim_mempool_spare(CUdevice device);

/* The program has allocated from the pool, or with negative bytes freed. */
void sim_mempool_use(CUmemoryPool pool, int64_t bytes);

#endif
