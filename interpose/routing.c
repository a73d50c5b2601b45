#include "interpose/routing.h"

#include "interpose/driver.h"
#include "interpose/hooks.h"
#include "interpose/loader.h"
#include "interpose/options.h"
#include "interpose/runtime.h"
#include "interpose/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

void *_Atomic routing_targets[HOOK_COUNT];

static CUresult no_driver(void)
{
    return CUDA_ERROR_NOT_INITIALIZED;
}

/* Everything at once, so that no later call disturbs dlerror. */
static void route_exports(void)
{
    for (int id = 0; id < HOOK_COUNT; id++) {
        void *hidden = loader_dlsym(RTLD_NEXT, hooks[id].name), *target = driver.next[id];
        if (hidden && hidden != target)
            target = hidden; /* an unrelated library's function of the same name */
        else if (!target)
            target = (void *)no_driver;
        else if (options.mode != MODE_OFF)
            target = entries[id].hook;
        atomic_store_explicit(&routing_targets[id], target, memory_order_release);
    }
    loader_clear_error();
}

static bool prepare(const void *found, bool may_load)
{
    if (!session_prepare(found, may_load))
        return false;
    if (!routing_targets[HOOK_COUNT - 1])
        route_exports();
    return true;
}

void *routing_resolve(enum hook_id id)
{
    int saved = errno;
    void *target = NULL;
    if (!prepare(NULL, false)) {
        /* With no driver, the name may be an unrelated library's. That can change, so the answer
         * is not kept. */
        target = objects_find(hooks[id].name);
        if (!target && !prepare(NULL, true))
            target = (void *)no_driver;
        loader_clear_error();
    }
    errno = saved;
    return target ? target : routing_targets[id];
}

/* By address, because only the driver knows which suffix a name and a version stand for. */
static void *substitute(void *function, void *const *originals)
{
    for (int id = 0; function && options.mode != MODE_OFF && id < HOOK_COUNT; id++)
        if (function == originals[id])
            return routing_targets[id] == entries[id].hook ? entries[id].exported
                                                           : entries[id].hook;
    return function;
}

CUresult routing_get_address(struct call *call)
{
    void **function = (void **)call->args[1];
    CUresult result = call_own(call);
    if (result == CUDA_SUCCESS && function)
        *function = substitute(substitute(*function, driver.own), driver.behind);
    return result;
}

static bool is_hooked(const char *name)
{
    for (int id = 0; id < HOOK_COUNT; id++)
        if (!strcmp(name, hooks[id].name))
            return true;
    return false;
}

/* What the object at address, or a library that it needs, defines. */
static void *find_from(const void *address, const char *name)
{
    Dl_info info;
    void *object = dladdr(address, &info) ? loader_reopen(info.dli_fname) : NULL;
    if (!object)
        return NULL;
    void *function = loader_dlsym(object, name);
    dlclose(object);
    return loader_is_ours(function) ? NULL : function;
}

static struct dlsym_route answer(void *function, const char *name)
{
    if (function && is_hooked(name) && prepare(function, false))
        function = substitute(function, driver.own);
    /* The last call into the loader decides what dlerror says. */
    if (function)
        loader_clear_error();
    else
        (void)loader_dlsym(RTLD_NEXT, name);
    return (struct dlsym_route){NULL, function};
}

static struct dlsym_route route_export(void *handle, const char *name, const void *caller)
{
    const struct dlsym_route forward = {(void *)loader_next_dlsym(), NULL};
    if (handle == RTLD_NEXT)
        return forward;
    if (handle == RTLD_DEFAULT) {
        /* Our export must not make a name appear that the process would not have. */
        bool is_ours = loader_is_ours(loader_dlsym(RTLD_DEFAULT, name));
        return is_ours && !loader_dlsym(RTLD_NEXT, name) ? answer(find_from(caller, name), name)
                                                         : forward;
    }
    void *function = loader_next_dlsym()(handle, name);
    if (!function)
        return (struct dlsym_route){NULL, NULL};
    if (loader_is_ours(function) && !loader_dlsym(RTLD_NEXT, name))
        function = NULL;
    return answer(function, name);
}

__attribute__((noinline)) static struct dlsym_route route_cuda_name(void *handle, const char *name,
                                                                    const void *caller)
{
    if (!is_hooked(name) && !runtime_exports(name))
        return (struct dlsym_route){(void *)loader_next_dlsym(), NULL};
    int saved = errno;
    struct dlsym_route route = route_export(handle, name, caller);
    errno = saved;
    return route;
}

/* Sanitizers call dlsym before they are ready to run instrumented code. */
__attribute__((used, no_sanitize("address", "thread", "undefined"))) struct dlsym_route
routing_dlsym(void *handle, const char *name, const void *caller)
{
    if (name && name[0] == 'c' && name[1] == 'u')
        return route_cuda_name(handle, name, caller);
    return (struct dlsym_route){(void *)loader_next_dlsym(), NULL};
}
