/* The memory that a program is told it has: what the pool could give up counts as free, and a
 * limit is the total. */
#pragma once

#include <cuda.h>
#include <stdint.h>

struct memory_view {
    uint64_t free, total;
};

/* These correct what the driver said: for a device that is in use, and for any GPU. */
struct memory_view view_of_device(int device, struct memory_view real);
struct memory_view view_of_gpu(const CUuuid *uuid, struct memory_view real);
