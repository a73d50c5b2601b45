/* Walks the calling thread's stack, with gcc's unwinder and the tables that it finds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Loads the unwinder, from any number of threads. look_up is the real dlsym. Without for_stacks,
 * only unwind_walk may be used. */
void unwind_load(void *(*look_up)(void *handle, const char *name), bool for_stacks);

/* Where a walk starts: in the caller of a function that is still running. */
struct unwind_start {
    const uintptr_t *record; /* that function's saved frame pointer, then its return address */
    uintptr_t stack_pointer;
};

#if defined(__x86_64__)
#define UNWIND_CFA() ((uintptr_t)__builtin_frame_address(0) + 2 * sizeof(uintptr_t))
#elif defined(__clang__)
#define UNWIND_CFA() 0 /* its builtin gives the frame pointer */
#else
#define UNWIND_CFA() ((uintptr_t)__builtin_dwarf_cfa())
#endif
#define UNWIND_START() ((struct unwind_start){__builtin_frame_address(0), UNWIND_CFA()})

/* A word of the stack that a walk has read. */
struct unwind_read {
    const uintptr_t *slot;
    uintptr_t value;
};

enum { UNWIND_READS_PER_FRAME = 3, UNWIND_OWN_FRAMES = 6 };

/* Fills addresses, innermost first, and returns how many; it has room for UNWIND_OWN_FRAMES more
 * than most. reads gets every word on which the result depends, in order, or *read_count is 0.
 * reads may be NULL. Call it inside a guard. */
unsigned unwind_stack(struct unwind_start start, uintptr_t *addresses, unsigned most,
                      struct unwind_read *reads, unsigned *read_count);

enum { UNWIND_MAX_REGISTERS = 10 };

struct unwind_frame {
    uintptr_t address, stack_pointer, frame_pointer;
    uintptr_t saved_registers[UNWIND_MAX_REGISTERS]; /* the callee-saved ones; then zeros */
};

/* A slow, exact walk with gcc's unwinder, until visit returns false. It may visit nothing. */
void unwind_walk(bool (*visit)(const struct unwind_frame *frame, void *data), void *data);
