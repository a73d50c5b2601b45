/* Blocks that other processes have exported from inside their slabs; see ipc_exports.h. */
#pragma once

#include "interpose/state/blocks.h"
#include "interpose/state/ipc_exports.h"

/* Counts one opening of the block, whose slab is mapped at base. False if host memory is out. */
bool ipc_imports_add(const struct export_record *record, uint64_t base,
                     const struct context *context);

/* Counts one closing. Returns the address that the driver knows. */
uint64_t ipc_imports_close(uint64_t address);

/* location is a gap between slabs. Makes it the imported block that holds address, or else
 * narrows it to leave imported blocks out. */
void ipc_imports_locate(uint64_t address, struct location *location);

LOCKED void ipc_imports_forget(const struct context *context);
