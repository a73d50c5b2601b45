/* The second layer: what a framework hands out of its cache's segments, in a tracker of its own.
 * These run under the framework's lock, and so never touch the interpreter's. */
#pragma once

#include "interpose/state/state.h"

#define UNKNOWN_TOTAL UINT64_MAX

struct tensor {
    enum kind kind;
    int device;
    uint64_t address, size;
    uint64_t framework_total; /* its own count of live bytes afterwards, or UNKNOWN_TOTAL */
};

void tensor_add(const struct tensor *tensor);
void tensor_remove(const struct tensor *tensor);

/* The stack that a tensor of this kind would get now. */
struct stack *tensor_stack(enum kind kind);
