/* Interned call stacks: raw addresses now, names when a report needs them. Equal stacks are the
 * same pointer. Thread-safe; capture with no lock held.
 *
 * A captured stack lasts while its thread's shortcuts hold it, and through one more sweep. After
 * that it lasts as long as it is marked before each sweep. */
#ifndef TRACKER_STACK_H
#define TRACKER_STACK_H

#include "tracker/hash.h"
#include "tracker/module.h"
#include "tracker/python.h"

enum { STACK_MAX_DEPTH = 128 };

struct stack {
    UT_hash_handle hh;
    struct site *last_site; /* the tracker's, guarded by its lock */
    atomic_uint holders;
    atomic_bool is_marked;
    unsigned native_depth, python_depth;
    struct module **modules; /* one for each address; may hold NULL */
    struct python_frame *python;
    uintptr_t addresses[]; /* innermost first; the rest of the key follows */
};

/* What stack_capture returns when stacks are off or host memory is out. */
extern struct stack stack_none;

/* Sets how many of the program's frames to keep. Call it once, before any capture. on_miss is
 * called, with no lock held, before each capture that may make a stack. It returns true if the
 * thread is within a call that has yet to record its own stack. */
void stack_configure(unsigned depth, bool (*on_miss)(void));

/* Ends captures in a forked child, where the table may be half changed. */
void stack_stop(void);

extern unsigned stack_kept_depth;
struct stack *stack_capture_now(void);

static inline struct stack *stack_capture(void)
{
    return stack_kept_depth ? stack_capture_now() : &stack_none;
}

/* True if a stack was lost for lack of host memory. */
bool stack_any_lost(void);

size_t stack_count(void);

/* stack may be NULL. */
static inline void stack_mark(const struct stack *stack)
{
    if (stack)
        atomic_store_explicit(&((struct stack *)stack)->is_marked, true, memory_order_relaxed);
}

/* Frees the stacks that are neither held nor marked, and clears the marks. Inside a guard. */
void stack_sweep(void);

#endif
