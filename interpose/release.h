/* Freeing, of pooled blocks and of what the driver served. */
#ifndef INTERPOSE_RELEASE_H
#define INTERPOSE_RELEASE_H

#include "interpose/books.h"

/* Makes the call, and if it succeeds ends the record under key, which is not an address. */
CUresult release_handle(struct call *call, uint64_t key);

/* Ends a record without a driver call, as a free. Serial 0 matches any. */
void release_record(uint64_t key, uint64_t serial);

/* Frees a pooled block once the stream gets there. False if address starts none. */
bool release_on_stream(uint64_t address, CUstream stream, CUresult *result);

#endif
