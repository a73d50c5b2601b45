/* Interned call stacks: raw addresses now, names when a report needs them. Equal stacks are the
 * same pointer, and are never freed. Thread-safe; call it with no lock held. */
#ifndef TRACKER_STACK_H
#define TRACKER_STACK_H

#include "tracker/hash.h"
#include "tracker/module.h"
#include "tracker/python.h"

enum { STACK_MAX_DEPTH = 128 };

struct stack {
    UT_hash_handle hh;
    struct site *sites; /* the tracker's, guarded by its lock */
    unsigned native_depth, python_depth;
    struct module **modules; /* one for each address; may hold NULL */
    struct python_frame *python;
    uintptr_t addresses[]; /* innermost first; the rest of the key follows */
};

/* What stack_capture returns when stacks are off or host memory is out. */
extern struct stack stack_none;

/* Sets how many of the program's frames to keep. Call it once, before any capture. */
void stack_configure(unsigned depth);

extern unsigned stack_kept_depth;
struct stack *stack_capture_now(void);

static inline struct stack *stack_capture(void)
{
    return stack_kept_depth ? stack_capture_now() : &stack_none;
}

/* True if a stack was lost for lack of host memory. */
bool stack_any_lost(void);

#endif
