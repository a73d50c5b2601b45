/* The library's life in one process. It starts in steps, so that it stays silent where CUDA is
 * never used, and so that a process that has only looked at the driver can still fork workers.
 * Each step runs once, from any thread, with no lock held. */
#pragma once

#include "interpose/base/process.h"

/* Reads the options. */
void session_read_options(void);

/* Also binds the driver. See driver_bind. */
bool session_prepare(const void *found, bool may_load);

/* At the first context or allocation: claims the output files and installs the handlers. */
void session_begin_now(void);

static inline void session_begin(void)
{
    if (!atomic_load_explicit(&process_is_tracked, memory_order_acquire))
        session_begin_now();
}
