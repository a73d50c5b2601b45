/* Freeing, of pooled blocks and of what the driver served. */
#pragma once

#include "interpose/driver/call.h"

/* The call that frees each kind. */
enum free_api { FREE_DEVICE, FREE_PINNED, FREE_REGISTERED, FREE_HANDLE };

/* Frees the block under key, by the call unless the block is pooled. */
CUresult free_block(struct call *call, uint64_t key, enum free_api api);

/* The same for cuMemFreeAsync. */
CUresult free_async(struct call *call, uint64_t address);

/* Ends a record without a driver call, as a free. Serial 0 matches any. */
void free_record(uint64_t key, uint64_t serial);

/* Frees a pooled block once the stream gets there. False if address starts none. */
bool free_on_stream(uint64_t address, CUstream stream, CUresult *result);
