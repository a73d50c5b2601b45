/* The driver's own memory pools. They cache nothing: a free returns memory to the device. */
#ifndef SIM_MEMPOOL_H
#define SIM_MEMPOOL_H

#include "object.h"

struct CUmemPoolHandle_st {
    struct sim_object object;
    CUdevice device;
};

CUresult sim_mempool_default(CUmemoryPool *pool, CUdevice device);

#endif
