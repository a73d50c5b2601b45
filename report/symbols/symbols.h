/* Code addresses to functions, files and lines. Signal-safe; the report's lock guards it, and the
 * results live in scratch memory. */
#pragma once

#include "tracker/stacks/module.h"
#include "tracker/stacks/python.h"

struct frame {
    const char *function, *short_name, *file; /* NULL if unknown */
    int line;
    const struct module *module; /* NULL for Python and generated code */
    uint64_t offset;             /* of the call, as addr2line takes it */
    struct frame *outer;         /* the function that this one was inlined into */

    /* Many stacks share a frame, so it is judged once. */
    bool is_judged, is_matched;
    bool folded;     /* library code between the user's line and CUDA */
    bool is_wrapper; /* folded by a pattern or by its place in the stacks, and not as a library */
    bool is_own;     /* by CUDAPOOL_OWN */
    bool is_runtime;
    bool names_no_owner;
    const char *pattern; /* the first suppression that matches, if is_matched */
};

/* The innermost frame at a return address; NULL only if scratch memory has run out. */
struct frame *symbols_resolve(struct module *module, uintptr_t return_address);

/* The one frame for all that equal python; NULL only if scratch memory has run out. */
struct frame *symbols_python_frame(const struct python_frame *python);

/* A large file takes tenths of a second to read. Between these two calls, one that has not been
 * read yet gives no names. The second tells whether any was left out. */
void symbols_begin_haste(void);
bool symbols_end_haste(void);

/* True if the module has debug information in a form that cannot be read here. */
bool symbols_are_unreadable(const struct module *module);

/* Call it when scratch memory is cleared. */
void symbols_forget(void);
