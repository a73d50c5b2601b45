/* Named scopes. Equal paths are the same scope. */
#pragma once

#include "interpose/state/state.h"

struct scope {
    UT_hash_handle hh;
    atomic_uint entries; /* pushes that have not been popped */
    bool is_marked;
    const struct scope *parent; /* the key starts here: "a/b" pops differently from a, then b */
    char path[];
};

static inline const char *scope_name(const struct scope *scope)
{
    return scope ? scope->path : NULL;
}

/* False if host memory is out, or if there is nothing to pop. */
bool scope_push(const char *name);
bool scope_pop(void);

size_t scopes_count(void);

/* Frees the scopes that no thread is in and none of the tracker's sites names. */
LOCKED void scopes_sweep(const struct tracker *tracker);
