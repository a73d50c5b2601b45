/* Return addresses of the calling thread: from libunwind if it can be loaded, else from glibc. */
#ifndef TRACKER_UNWIND_H
#define TRACKER_UNWIND_H

#include <stdbool.h>
#include <stdint.h>

/* Loads the unwinders, from any number of threads. look_up is the real dlsym. Without for_stacks,
 * only unwind_walk may be used. */
void unwind_load(void *(*look_up)(void *handle, const char *name), bool for_stacks);

/* Starts to use what was loaded, without the loader's lock. Call it once, before any unwind. */
void unwind_prepare(void);

/* Fills addresses, innermost first, and returns how many. */
int unwind_backtrace(void **addresses, int most);

/* Code that has been unwound is now unloaded, and other code may take its addresses. */
void unwind_forget(void);

enum { UNWIND_MOST_REGISTERS = 10 };

struct unwind_frame {
    uintptr_t address, stack_pointer, frame_pointer;
    uintptr_t saved_registers[UNWIND_MOST_REGISTERS]; /* the callee-saved ones; then zeros */
};

/* A slow, exact walk with gcc's unwinder, until visit returns false. It may visit nothing. */
void unwind_walk(bool (*visit)(const struct unwind_frame *frame, void *data), void *data);

#endif
