/* Memory from cuMemCreate. It lives until its handle is released and its last mapping has gone. */
#ifndef INTERPOSE_VMM_H
#define INTERPOSE_VMM_H

#include "interpose/books.h"

/* Locked. The mapping that holds address, and the block behind it or NULL. Linear. */
struct span vmm_find_mapping(uint64_t address, const struct block **block);

#endif
