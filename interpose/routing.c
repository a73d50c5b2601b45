#include "interpose/routing.h"

#include "interpose/coverage.h"
#include "interpose/driver.h"
#include "interpose/hooks.h"
#include "interpose/loader.h"
#include "interpose/options.h"
#include "interpose/runtime.h"
#include "interpose/session.h"
#include "report/strings.h"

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

bool routing_prepare(void)
{
    return prepare(NULL, false);
}

/* HOOK_COUNT if there is none. */
static enum hook_id hook_named(const char *name)
{
    enum hook_id id = 0;
    while (id < HOOK_COUNT && strcmp(name, hooks[id].name) != 0)
        id++;
    return id;
}

bool routing_is_hooked(const char *name)
{
    return name[0] == 'c' && name[1] == 'u' && hook_named(name) < HOOK_COUNT;
}

/* By address, because only the driver knows which suffix a name and a version stand for. */
void *routing_substitute(void *function)
{
    for (int id = 0; function && options.mode != MODE_OFF && id < HOOK_COUNT; id++)
        if (function == driver.own[id])
            return routing_targets[id] == entries[id].hook ? entries[id].exported
                                                           : entries[id].hook;
    return function;
}

static bool has_hooked_form(const char *name)
{
    size_t length = strlen(name);
    for (int id = 0; id < HOOK_COUNT; id++)
        if (starts_with(hooks[id].name, name) && strchr("_", hooks[id].name[length]))
            return true;
    return false;
}

/* What the program loaded as the driver may be a shim, as under WSL2 or Nsight Compute, whose
 * look-ups give the functions of the real one behind it. */
static void *substitute_behind_shim(void *function)
{
    Dl_info info;
    bool is_named = dladdr(function, &info) && info.dli_saddr == function;
    enum hook_id id = is_named ? hook_named(info.dli_sname) : HOOK_COUNT;
    return id < HOOK_COUNT && driver.own[id] ? routing_substitute(driver.own[id]) : function;
}

CUresult routing_get_address(struct call *call)
{
    enum { FIRST_64_BIT_VERSION = 3020 };
    const char *name = (const char *)call->args[0];
    void **function = (void **)call->args[1];
    int version = (int)call->args[2];
    CUresult result = call_own(call);
    if (result != CUDA_SUCCESS || !function || !*function || !name)
        return result;
    *function = routing_substitute(*function);
    if (!loader_is_ours(*function) && has_hooked_form(name))
        *function = substitute_behind_shim(*function);
    if (!loader_is_ours(*function) && version >= FIRST_64_BIT_VERSION &&
        (!strcmp(name, "cuMemAlloc") || !strcmp(name, "cuMemFree")))
        coverage_note_gap("the driver gave out an allocation function that is not hooked");
    return result;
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

static struct route answer(void *function, const char *name)
{
    if (function && routing_is_hooked(name) && prepare(function, false))
        function = routing_substitute(function);
    /* The last call into the loader decides what dlerror says. */
    if (function)
        loader_clear_error();
    else
        (void)loader_dlsym(RTLD_NEXT, name);
    return (struct route){NULL, function};
}

static struct route route_export(void *handle, const char *name, const void *caller)
{
    const struct route forward = {(void *)loader_next_dlsym(), NULL};
    if (handle == RTLD_NEXT)
        return forward;
    if (handle == RTLD_DEFAULT) {
        void *first = loader_dlsym(RTLD_DEFAULT, name);
        if (!loader_is_ours(first))
            return forward;
        /* Our export must not make a name appear that the process would not have. Forwarding would
         * give the driver's function to a caller that was loaded with RTLD_DEEPBIND. */
        return answer(loader_dlsym(RTLD_NEXT, name) ? first : find_from(caller, name), name);
    }
    void *function = loader_next_dlsym()(handle, name);
    if (!function)
        return (struct route){NULL, NULL};
    if (loader_is_ours(function) && !loader_dlsym(RTLD_NEXT, name))
        function = NULL;
    return answer(function, name);
}

__attribute__((noinline)) static struct route route_cuda_name(void *handle, const char *name,
                                                              const void *caller)
{
    if (!routing_is_hooked(name) && !runtime_exports(name))
        return (struct route){(void *)loader_next_dlsym(), NULL};
    int saved = errno;
    struct route route = route_export(handle, name, caller);
    errno = saved;
    return route;
}

/* Sanitizers call dlsym before they are ready to run instrumented code. */
__attribute__((used, no_sanitize("address", "thread", "undefined"))) struct route
route_dlsym(void *handle, const char *name, uintptr_t unused, const void *caller)
{
    (void)unused;
    if (name && name[0] == 'c' && name[1] == 'u')
        return route_cuda_name(handle, name, caller);
    return (struct route){(void *)loader_next_dlsym(), NULL};
}
