#include "interpose/scopes.h"

#include "cudapool.h"
#include "interpose/collect.h"
#include "interpose/entry.h"

#include <stdio.h>

static struct scope *scopes; /* the books' lock guards it */
static atomic_size_t count;

size_t scopes_count(void)
{
    return count;
}

void scopes_sweep(const struct tracker *tracker)
{
    for (const struct site *site = tracker->sites; site; site = site->next)
        if (site->origin.scope)
            ((struct scope *)(site->origin.scope - offsetof(struct scope, path)))->is_marked = true;
    struct scope *scope, *next;
    HASH_ITER(hh, scopes, scope, next) {
        if (scope->is_marked || scope->entries) {
            scope->is_marked = false;
            continue;
        }
        // NOLINTNEXTLINE(clang-analyzer-*): the table moves on to the next scope
        HASH_DELETE(hh, scopes, scope);
        free(scope);
        count--;
    }
}

EXPORT cudapool_status cudapool_scope_push(const char *name)
{
    if (!name || !*name)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    collect_if_due();
    const struct scope *parent = this_thread.scope;
    size_t size = (parent ? strlen(parent->path) + 1 : 0) + strlen(name) + 1;
    struct scope *fresh = calloc(1, sizeof *fresh + size), *scope;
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
        count = HASH_COUNT(scopes);
    }
    if (scope)
        scope->entries++;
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
    struct scope *scope = (struct scope *)this_thread.scope;
    if (!scope)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    this_thread.scope = scope->parent;
    scope->entries--;
    return CUDAPOOL_SUCCESS;
}
