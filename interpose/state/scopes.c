#include "interpose/state/scopes.h"

#include <stdio.h>

GUARDED static struct scope *scopes;
static atomic_size_t count;

size_t scopes_count(void)
{
    return count;
}

static void mark_scopes(const struct tracker *tracker)
{
    for (const struct site *site = tracker->sites; site; site = site->next)
        if (site->origin.scope)
            container_of(site->origin.scope, struct scope, path)->is_marked = true;
}

void scopes_sweep(void)
{
    mark_scopes(&state.tracker);
    mark_scopes(&state.objects);
    mark_scopes(&state.tensors);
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

/* NULL if host memory is out. */
static const struct scope *enter(const struct scope *parent, const char *name)
{
    size_t size = (parent ? strlen(parent->path) + 1 : 0) + strlen(name) + 1;
    struct scope *fresh = calloc(1, sizeof *fresh + size), *scope;
    if (!fresh)
        return NULL;
    fresh->parent = parent;
    (void)snprintf(fresh->path, size, "%s%s%s", parent ? parent->path : "", parent ? "/" : "",
                   name);
    const char *key = (const char *)fresh + offsetof(struct scope, parent);
    state_lock();
    HASH_FIND(hh, scopes, key, sizeof parent + size, scope);
    if (!scope) {
        HASH_ADD_KEYPTR(hh, scopes, key, sizeof parent + size, fresh);
        scope = fresh->hh.tbl ? fresh : NULL;
        count = HASH_COUNT(scopes);
    }
    if (scope)
        scope->entries++;
    state_unlock();
    if (scope != fresh)
        free(fresh);
    return scope;
}

bool scope_push(const char *name)
{
    const struct scope *scope = enter(this_thread.scope, name);
    if (scope)
        this_thread.scope = scope;
    return scope;
}

const char *scope_keep_name(const char *name)
{
    return scope_name(enter(NULL, name));
}

bool scope_pop(void)
{
    struct scope *scope = (struct scope *)this_thread.scope;
    if (!scope)
        return false;
    this_thread.scope = scope->parent;
    scope->entries--;
    return true;
}
