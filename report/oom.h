/* Why an allocation ran out of memory, in words. */
#pragma once

#include "report/snapshot.h"

enum refuser { REFUSED_BY_DRIVER, REFUSED_BY_LIMIT, REFUSED_BY_FAIL_AT };

struct oom {
    enum refuser refuser;
    enum kind kind;
    int device;
    uint64_t size, attempt;
    const struct stack *stack;
    /* objects is all that the process holds besides blocks and slabs. */
    uint64_t live, stranded, quarantined, free, elsewhere, objects, limit, capacity;
    bool has_initial_slab, is_last_for_now;
};

const char *oom_cause_name(const struct oom *oom);

/* Explains data, a struct oom, on stderr. */
void oom_write(struct snapshot *snapshot, void *data);
