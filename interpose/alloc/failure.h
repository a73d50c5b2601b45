/* Saying why an allocation has run out of memory, when it happens. */
#pragma once

#include "interpose/state/blocks.h"
#include "report/oom.h"

/* Records the failure for the report, and explains the first few on stderr. */
NOINLINE void failure_explain(const struct request *request, enum refuser refuser);
