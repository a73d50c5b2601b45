/* Libraries and framework caches that keep memory until exit on purpose. */
#ifndef REPORT_OWNERS_H
#define REPORT_OWNERS_H

#include "report/frames.h"
#include "tracker/kind.h"

/* The product behind a library's file name, if all that it allocates is its own; else NULL. */
const char *owner_of_library(const char *library);

/* False if the function can make no difference to owner_of_chain. */
bool owner_is_named_by(const char *function);

/* Who keeps memory from this chain, or NULL if it is the program's to free. */
const char *owner_of_chain(const struct chain *chain, enum kind kind, bool pytorch_caches);

#endif
