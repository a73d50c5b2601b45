/* Where the memory of each of the driver's stream-ordered pools lies. */
#ifndef INTERPOSE_MEMPOOLS_H
#define INTERPOSE_MEMPOOLS_H

#include "interpose/books.h"

/* The device whose memory this is, or -1 for the host's or none. */
int mempools_device_at(const CUmemLocation *location);

/* Sets the kind and device of a request to those of the pool, where they are known. */
void mempools_describe(CUmemoryPool pool, struct request *request);

#endif
