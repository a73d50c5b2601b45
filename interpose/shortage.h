/* Saying why an allocation has run out of memory, when it happens. */
#ifndef INTERPOSE_SHORTAGE_H
#define INTERPOSE_SHORTAGE_H

#include "interpose/books.h"

/* Who refused. */
enum shortage { SHORTAGE_DRIVER, SHORTAGE_LIMIT, SHORTAGE_INJECTED };

/* Records the failure for the report, and explains the first few on stderr. */
RARE void shortage_explain(const struct request *request, enum shortage shortage);

#endif
