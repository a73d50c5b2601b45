/* Arrays, stored as plain rows. */
#ifndef SIM_ARRAY_H
#define SIM_ARRAY_H

#include "object.h"
#include "region.h"

/* Also stands for a mipmapped array, whose levels only take up room. */
struct CUarray_st {
    struct sim_object object;
    CUDA_ARRAY3D_DESCRIPTOR descriptor;
    size_t row_bytes;
    struct sim_region *region;
    struct sim_span span;
};

#endif
