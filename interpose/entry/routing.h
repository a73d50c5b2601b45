/* Which function a program gets for a driver symbol: by linking, dlsym or cuGetProcAddress. */
#pragma once

#include "interpose/driver/call.h"

#include <stdatomic.h>

/* The two ways into a hook. The functions that take a table have one of these for each. */
struct entry {
    void *hook;
    void *exported; /* goes to its routing target */
};

extern void *_Atomic routing_targets[HOOK_COUNT];

NOINLINE void *routing_resolve(const struct entry *table, enum hook_id id);

/* See session_prepare. */
bool routing_prepare(const struct entry *table, const void *found, bool may_load);

bool routing_is_hooked(const char *name);

/* The hook for one of the driver's functions; anything else comes back as it is. */
void *routing_substitute(void *function);
