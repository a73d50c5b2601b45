/* The end of a context takes its slabs and blocks with it. */
#pragma once

#include "interpose/driver/call.h"
#include "interpose/state/state.h"

/* is_last: the call is expected to end the context. Only a release can turn out otherwise. */
CUresult context_end(struct call *call, struct context *context, bool is_last, bool is_release);

/* Ahead of the call that destroys it. */
void context_end_green(struct context *context);

/* Only an unseen call can have ended a context that still has a record. */
void context_forget_if_replaced(CUcontext handle);
