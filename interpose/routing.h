/* Which function a program gets for a driver symbol: by linking, dlsym or cuGetProcAddress. */
#ifndef INTERPOSE_ROUTING_H
#define INTERPOSE_ROUTING_H

#include "interpose/call.h"

#include <stdatomic.h>

extern void *_Atomic routing_targets[HOOK_COUNT];

RARE void *routing_resolve(enum hook_id id);

/* Where our exported symbol leads: to its hook, or to the definition that it hides. */
static inline void *routing_export_target(enum hook_id id)
{
    void *target = atomic_load_explicit(&routing_targets[id], memory_order_acquire);
    return target ? target : routing_resolve(id);
}

/* Binds the driver if the process has loaded it. */
bool routing_prepare(void);

bool routing_is_hooked(const char *name);

/* The hook for one of the driver's functions; anything else comes back as it is. */
void *routing_substitute(void *function);

/* Our loader functions, in trampolines.S, jump to jump with the caller's own arguments and return
 * address. If that is NULL they return value. */
struct route {
    void *jump, *value;
};

struct route route_dlsym(void *handle, const char *name, uintptr_t unused, const void *caller);

#endif
