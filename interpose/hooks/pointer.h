/* Making a block look like an allocation of its own, and a slab's other bytes like none. */
#pragma once

#include "interpose/driver/call.h"
#include "interpose/state/blocks.h"

/* Like block_locate, and it also knows blocks that are imported or being freed on a stream. */
struct location lookup_address(uint64_t address);

/* Locates the call's address. If it is in a slab and in no block, swaps it for an address that the
 * driver knows nothing of, so that the refusal is the driver's own. */
struct location pointer_locate(struct call *call);
