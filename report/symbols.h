/* Code addresses to functions, files and lines. Signal-safe; the report's lock guards it, and the
 * results live in the arena. */
#ifndef REPORT_SYMBOLS_H
#define REPORT_SYMBOLS_H

#include "tracker/module.h"

struct frame {
    const char *function, *short_name, *file; /* NULL if unknown */
    int line;
    const struct module *module; /* NULL for Python and generated code */
    uint64_t offset;             /* of the call, as addr2line takes it */
    bool folded;                 /* library code between the user's line and CUDA */
    struct frame *outer;         /* the function that this one was inlined into */
};

/* The innermost frame at a return address; NULL only if the arena has run out. */
struct frame *symbols_resolve(struct module *module, uintptr_t return_address);

/* Call it when the arena is cleared. */
void symbols_forget(void);

#endif
