#ifndef SIM_COPY_H
#define SIM_COPY_H

#include <cuda.h>

/* Whether the copy would be accepted. */
CUresult sim_copy_check(const CUDA_MEMCPY3D *p);

#endif
