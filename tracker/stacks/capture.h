/* Taking the calling thread's stack. Hold no lock. */
#pragma once

#include "tracker/stacks/stack.h"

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

/* The Python frames alone, which is quicker: less the innermost skipped, and followed by those of
 * outer unless that is NULL. NULL if the thread has none. */
struct stack *stack_capture_python(unsigned skipped, const struct stack *outer);

/* True if a stack was lost for lack of host memory. */
bool stack_any_lost(void);
