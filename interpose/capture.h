/* Stream captures. A context-wide wait would invalidate any that is open, so the library counts
 * them, and a new one waits for the library's calls that are already under way. */
#ifndef INTERPOSE_CAPTURE_H
#define INTERPOSE_CAPTURE_H

#include "interpose/books.h"

/* Locked. If no capture is open, none will begin until capture_release. */
static inline bool capture_hold(void)
{
    books.holds += !books.captures;
    return !books.captures;
}

/* Locked. */
static inline void capture_release(void)
{
    books.holds--;
}

/* Asks the driver. */
bool stream_may_be_capturing(CUstream stream);

/* Asks the driver only if some capture is open. */
bool capture_includes(CUstream stream);

/* The stream has been destroyed. */
void capture_drop(CUstream stream);

/* Locked. */
void capture_forget(const struct context *context);

/* Tells one thread's own default stream from another's. */
uintptr_t stream_identity(CUstream stream);

#endif
