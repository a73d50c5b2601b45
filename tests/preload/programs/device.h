/* Helpers for the scenarios that are linked with the driver. */
#ifndef DEVICE_H
#define DEVICE_H

#include "scenario.h"
#include "tests/sim/cudasim.h"

#include <cuda.h>

enum memory_kind { DEVICE, MANAGED, PINNED, REGISTERED, ASYNC, VMM, ARRAY, MEMORY_KINDS };

struct memory {
    enum memory_kind kind;
    size_t size;
    CUdeviceptr address; /* for VMM and ARRAY, the handle */
};

/* Starts the driver if need be, and makes the GPU's primary context current on this thread. */
CUresult try_gpu(int ordinal);
void use_gpu(int ordinal);

CUdeviceptr allocate(size_t size);
CUstream new_stream(void);
/* The stream of a new green context on GPU 0. */
CUstream new_green_stream(CUgreenCtx *green);

/* Fills in the address. An array's size is a multiple of 1 KiB, and that of VMM of 2 MiB. */
CUresult memory_allocate(struct memory *memory);
CUresult memory_free(const struct memory *memory);

/* Starts threads that allocate and free until the process ends, or the driver shuts down, and
 * returns once each has begun. Each holds one block at most. */
void start_load(int threads);

#endif
