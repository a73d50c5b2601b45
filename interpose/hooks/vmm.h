/* Memory from cuMemCreate. It lives until its handle is released and its last mapping has gone. */
#pragma once

#include "interpose/state/state.h"

/* The mapping that holds address, and the block behind it or NULL. Linear. */
LOCKED struct span vmm_find_mapping(uint64_t address, const struct block **block);
