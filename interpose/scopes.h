/* Named scopes. Equal paths are the same scope. */
#ifndef INTERPOSE_SCOPES_H
#define INTERPOSE_SCOPES_H

#include "tracker/tracker.h"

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

size_t scopes_count(void);

/* Locked. Frees the scopes that no thread is in and none of the tracker's sites names. */
void scopes_sweep(const struct tracker *tracker);

#endif
