/* The exported driver symbols and the hooks behind them, made from calls.def. */
#pragma once

#include "interpose/entry/routing.h"

extern const struct entry entries[HOOK_COUNT];

/* Where our exported symbol leads: to its hook, or to the definition that it hides. */
static inline void *export_target(enum hook_id id)
{
    void *target = atomic_load_explicit(&routing_targets[id], memory_order_acquire);
    return target ? target : routing_resolve(entries, id);
}
