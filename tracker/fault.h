/* The program's failed calls, counted once for each type and stack. A zeroed log is empty. The
 * tracker's lock guards it. */
#pragma once

#include "tracker/stacks/stack.h"

enum fault_type {
    FAULT_DOUBLE_FREE,
    FAULT_INTERIOR_FREE,
    FAULT_UNKNOWN_FREE,
    FAULT_WRONG_KIND_FREE,
    FAULT_OUT_OF_MEMORY
};

enum { FAULT_LOG_SIZE = 64 };

struct fault {
    enum fault_type type;
    uint64_t count;
    bool sizes_differ;
    /* The rest describe the first one. */
    uint64_t address, bytes;
    const char *cause; /* static; out of memory only */
    const struct stack *stack;
    const struct stack *allocated_at, *freed_at; /* NULL where they do not apply */
};

struct fault_log {
    unsigned count;
    uint64_t omitted;
    struct fault faults[FAULT_LOG_SIZE];
};

void fault_record(struct fault_log *log, const struct fault *fault);
