/* The handlers that calls.def names. Each decodes its arguments and hands typed values down. */
#pragma once

#include "interpose/alloc/trim.h" /* for call_retrying */

#define HOOK(name, arity, handler, ...) CUresult handler(struct call *call);
#include "interpose/driver/calls.def" // NOLINT(readability-redundant-declaration)

/* hook_alloc_async, for a size that includes aligned_padding. */
CUresult hook_alloc_padded(struct call *call, uint32_t padding);
