/* CUDAPOOL_FILL. */
#pragma once

#include "interpose/state/blocks.h"

/* Fills a new device, pinned or stream-ordered block, and leaves other kinds alone. */
NOINLINE void fill_block(uint64_t address, const struct request *request);
