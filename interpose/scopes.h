/* Named scopes. Equal paths are the same scope, and scopes are never freed. */
#ifndef INTERPOSE_SCOPES_H
#define INTERPOSE_SCOPES_H

#include "tracker/hash.h"

struct scope {
    UT_hash_handle hh;
    const struct scope *parent; /* the key starts here: "a/b" pops differently from a, then b */
    char path[];
};

static inline const char *scope_name(const struct scope *scope)
{
    return scope ? scope->path : NULL;
}

#endif
