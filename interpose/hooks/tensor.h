/* What a framework says of its cache. */
#pragma once

#include "interpose/state/tensors.h"

/* A negative size is a free, and a NULL pointer is a request that the framework has given up. */
void tensor_note(enum kind kind, int device, const void *pointer, int64_t size,
                 uint64_t framework_total);
