/* Checking an access against its block. The quick half is inline, so that each hook gets it with
 * its own argument positions filled in. */
#pragma once

#include "interpose/driver/call.h"
#include "interpose/state/state.h"

/* Whether the bytes would be in bounds without the pool. The span that holds them is kept in this
 * thread's slot for the operand, 0 or 1. */
bool bounds_fit(int operand, uint64_t address, uint64_t bytes, bool may_be_pageable);

/* Makes the call, or refuses it as the driver would. */
CUresult bounds_verdict(struct call *call, bool in_bounds);

/* The base address of a side of the copy that is out of bounds, or 0. */
uint64_t bounds_overrun_3d(const CUDA_MEMCPY3D *copy);

/* a * b + c, or the most that there is. */
static inline uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c)
{
    return __builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a) ? UINT64_MAX : a;
}

/* The bytes that a call touches from each of its addresses. */
static ALWAYS_INLINE uint64_t bounds_extent(const struct call *call)
{
    const struct hook *hook = call->hook;
    uint64_t bytes =
        multiply_add(hook->count ? call_argument(call, hook->count) : 1, hook->unit, 0);
    if (!hook->height || !bytes)
        return bytes;
    uint64_t height = call_argument(call, hook->height);
    return height ? multiply_add(height - 1, call_argument(call, hook->pitch), bytes) : 0;
}

static inline bool span_holds(const struct span *span, uint64_t address, uint64_t bytes)
{
    return address >= span->low && address < span->high && bytes <= span->high - address;
}

/* Spans that this thread has found good stay so until the layout changes, and need no lock. This
 * tries those that served the last call. */
static ALWAYS_INLINE bool bounds_pass_quickly(const struct call *call)
{
    uint64_t bytes = bounds_extent(call);
    const struct hook *hook = call->hook;
    return this_thread.span_epoch ==
               atomic_load_explicit(&state.layout_epoch, memory_order_relaxed) &&
           span_holds(&this_thread.spans[0], call_argument(call, hook->first), bytes) &&
           (!hook->second ||
            span_holds(&this_thread.spans[1], call_argument(call, hook->second), bytes));
}
