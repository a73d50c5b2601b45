/* GL objects registered with CUDA. */
#pragma once

#include "interpose/state/blocks.h"

/* A request with the object's kind and size. */
struct request gl_request(unsigned name, unsigned target);

/* The legacy calls name a buffer, and names belong to the current GL context. */
uint64_t gl_legacy_key(unsigned buffer);

/* The same, or the buffer's key from a context that shares its names. */
uint64_t gl_find_legacy(unsigned buffer);
