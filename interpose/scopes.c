#include "interpose/scopes.h"

#include "cudapool.h"
#include "interpose/books.h"
#include "interpose/session.h"

#include <stdio.h>

static struct scope *scopes; /* the books' lock guards it */

EXPORT cudapool_status cudapool_scope_push(const char *name)
{
    if (!name || !*name)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    if (session_is_forked)
        return CUDAPOOL_ERROR_NOT_INITIALIZED;
    const struct scope *parent = this_thread.scope;
    size_t size = (parent ? strlen(parent->path) + 1 : 0) + strlen(name) + 1;
    struct scope *fresh = malloc(sizeof *fresh + size), *scope;
    if (!fresh)
        return CUDAPOOL_ERROR_OUT_OF_MEMORY;
    fresh->parent = parent;
    (void)snprintf(fresh->path, size, "%s%s%s", parent ? parent->path : "", parent ? "/" : "",
                   name);
    const char *key = (const char *)fresh + offsetof(struct scope, parent);
    books_lock();
    HASH_FIND(hh, scopes, key, sizeof parent + size, scope);
    if (!scope) {
        HASH_ADD_KEYPTR(hh, scopes, key, sizeof parent + size, fresh);
        scope = fresh->hh.tbl ? fresh : NULL;
    }
    books_unlock();
    if (scope != fresh)
        free(fresh);
    if (!scope)
        return CUDAPOOL_ERROR_OUT_OF_MEMORY;
    this_thread.scope = scope;
    return CUDAPOOL_SUCCESS;
}

EXPORT cudapool_status cudapool_scope_pop(void)
{
    if (!this_thread.scope)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    this_thread.scope = this_thread.scope->parent;
    return CUDAPOOL_SUCCESS;
}
