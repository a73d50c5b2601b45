/* The two ways into each hook. */
#ifndef INTERPOSE_HOOKS_H
#define INTERPOSE_HOOKS_H

#include "interpose/call.h"

extern const struct entries {
    void *hook;
    void *exported; /* goes wherever routing.h says */
} entries[HOOK_COUNT];

#endif
