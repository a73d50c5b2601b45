#pragma once

#include <stdint.h>

/* Our loader functions, in trampolines.S, jump to jump with the caller's own arguments and return
 * address. If that is NULL they return value. */
struct route {
    void *jump, *value;
};

struct route route_dlsym(void *handle, const char *name, uintptr_t unused, const void *caller);
struct route route_dlopen(const char *name, int mode, uintptr_t unused, const void *caller);
struct route route_dlmopen(void);
