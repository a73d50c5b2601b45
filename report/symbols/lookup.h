/* What a module's file says of an address. The build takes lookup_backtrace.c where it finds
 * libbacktrace, and otherwise lookup_symtab.c. Signal-safe; the report's lock guards it. */
#pragma once

#include "tracker/stacks/module.h"

extern const bool lookup_gives_lines;

/* NULL if the file cannot be read. The result is never freed, and path must last as long. */
void *lookup_open(const char *path);

/* Called for the innermost function and then each that it was inlined into, until it returns 1. */
typedef int line_visitor(void *data, uintptr_t address, const char *file, int line,
                         const char *function);

/* Returns the symbol that holds the address, valid until the next call, or NULL. */
const char *lookup_code(const struct module *module, uintptr_t address, line_visitor *visit,
                        void *data);
