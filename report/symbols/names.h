/* C++ and Rust names for people. Signal-safe; the report's lock guards the scratch space. */
#pragma once

#include <stddef.h>

/* The demangled name, valid until the next call, or symbol itself. */
const char *name_demangle(const char *symbol);

/* Keeps the qualified name alone: no return type, parameters, template arguments or version
 * namespaces. */
void name_shorten(const char *name, char *result, size_t capacity);
