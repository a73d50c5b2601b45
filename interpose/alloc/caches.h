/* A framework's cache frees a segment only to give it up, so the driver serves those directly. */
#pragma once

#include "interpose/state/blocks.h"
#include "tracker/stacks/stack.h"

enum { CACHE_UNKNOWN, CACHE_ABSENT, CACHE_PRESENT };

/* The kind that the cache hands out, or KIND_COUNT if the request is no cache's. */
enum kind cache_asking(const struct request *request);

NOINLINE bool judge_cache(const struct request *request);

static inline bool is_for_cache(const struct request *request)
{
    int verdict = atomic_load_explicit(&request->stack->cache_verdict, memory_order_relaxed);
    return verdict != CACHE_ABSENT && (verdict == CACHE_PRESENT || judge_cache(request));
}
