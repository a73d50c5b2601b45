/* Saying why an allocation has run out of memory, when it happens. */
#pragma once

#include "interpose/state/blocks.h"
#include "report/oom.h"

/* Records the failure for the report, and explains the first few on stderr. */
NOINLINE void failure_explain(const struct request *request, enum refuser refuser);

/* A framework has served a request, or with refused given it up. The failures of its cache are
 * explained only then. */
void failure_end(const struct request *refused);

/* c10::reportOutOfMemoryToProfiler */
#define PYTORCH_OUT_OF_MEMORY "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
