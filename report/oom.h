/* Why an allocation ran out of memory, in words. */
#pragma once

#include "report/snapshot.h"

enum refuser {
    REFUSED_BY_DRIVER,
    REFUSED_BY_LIMIT,
    REFUSED_BY_JOB,
    REFUSED_BY_FAIL_AT,
    REFUSED_BY_FRAMEWORK
};

enum { MAX_NEIGHBOURS = 4 };

/* Other processes, largest first. Start with zeros. */
struct neighbours {
    unsigned count; /* with those that are not listed */
    struct neighbour {
        unsigned pid;
        uint64_t bytes;
        char name[20];
    } list[MAX_NEIGHBOURS];
};

void neighbours_add(struct neighbours *neighbours, unsigned pid, uint64_t bytes);

struct oom {
    enum refuser refuser;
    enum kind kind;
    int device;
    uint64_t size, attempt;
    const struct stack *stack;
    /* objects is all that the process holds besides blocks and slabs. */
    uint64_t live, stranded, quarantined, free, elsewhere, objects, limit, capacity;
    bool has_initial_slab, is_last_for_now;
    struct neighbours neighbours; /* on the GPU, or in the job if that refused */
};

const char *oom_cause_name(const struct oom *oom);

/* Explains data, a struct oom, on stderr. */
void oom_write(struct snapshot *snapshot, void *data);
