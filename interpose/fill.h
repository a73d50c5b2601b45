/* CUDAPOOL_FILL. */
#ifndef INTERPOSE_FILL_H
#define INTERPOSE_FILL_H

#include "interpose/books.h"

/* Fills a new device, pinned or stream-ordered block, and leaves other kinds alone. */
RARE void fill_block(uint64_t address, const struct request *request);

#endif
