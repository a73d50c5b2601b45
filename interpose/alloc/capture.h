/* Stream captures. A context-wide wait would invalidate any that is open, so the library counts
 * them, and a new one waits for the library's calls that are already under way. */
#pragma once

#include "interpose/driver/call.h"
#include "interpose/state/state.h"

/* Asks the driver. */
bool stream_may_be_capturing(CUstream stream);

/* Asks the driver only if some capture is open. */
bool capture_includes(CUstream stream);

/* Makes a call that begins a capture on the stream, once no wait is under way. */
CUresult capture_begin(struct call *call, CUstream stream, bool makes_graph);

/* The stream's capture has ended. True if it was into a graph of its own. */
bool capture_drop(CUstream stream);

LOCKED void capture_forget(const struct context *context);

/* Tells one thread's own default stream from another's. */
uintptr_t stream_identity(CUstream stream);
