/* Modules, and the built-in kernels that cudasim.h lists. */
#ifndef SIM_KERNEL_H
#define SIM_KERNEL_H

#include <cuda.h>

CUresult sim_kernel_launch(CUfunction function, CUstream stream, void **parameters);

#endif
