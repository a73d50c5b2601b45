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

/* A copy of the name that is never freed, or NULL. */
const char *scope_keep_name(const char *name);

size_t scopes_count(void);

/* Frees the scopes that no thread is in and no site names. */
LOCKED void scopes_sweep(void);
