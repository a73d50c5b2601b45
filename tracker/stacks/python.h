/* The calling thread's Python frames, when the host is a known CPython. A native stack shows
 * only the interpreter there, and never the line that the user wrote. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Enough to tell frames apart cheaply. */
struct python_position {
    uintptr_t code;
    uintptr_t offset_and_check; /* the check tells a new code object at a reused address */
};

struct python_frame {
    char *function, *file;
    int line;
};

/* Looks for an interpreter, once. look_up finds a global symbol or returns NULL. If there is
 * one whose frames cannot be read, this returns its version. */
const char *python_attach(void *(*look_up)(const char *name));

bool python_is_attached(void);

/* Fills positions, innermost first, and returns how many. */
unsigned python_capture(struct python_position *positions, unsigned most);

/* A 64-bit hash that stands for what python_capture would give, and costs less. 0 with no frames.
 */
uint64_t python_fingerprint(unsigned most);

/* Copies out the names of a position that is still on this thread's stack. The caller frees them,
 * also after false, which means that host memory is out. */
bool python_describe(const struct python_position *position, struct python_frame *frame);
