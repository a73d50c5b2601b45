/* Where the memory of each of the driver's stream-ordered pools lies. */
#pragma once

#include "interpose/state/blocks.h"

/* The device whose memory this is, or -1 for the host's or none. */
int device_at_location(const CUmemLocation *location);

/* Sets the kind and device of a request to those of the pool, where they are known. */
void mem_pool_describe(CUmemoryPool pool, struct request *request);
