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

/* Our dlsym, in trampolines.S, jumps to jump with the caller's own arguments and return address.
 * If that is NULL it returns value. */
struct dlsym_route {
    void *jump, *value;
};

struct dlsym_route routing_dlsym(void *handle, const char *name, const void *caller);

#endif
