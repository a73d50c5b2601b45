/* What our dlsym answers. */
#include "interpose/driver/loader.h"
#include "interpose/entry/cudart_binding.h"
#include "interpose/entry/exports.h"
#include "interpose/entry/nvml_memory.h"
#include "interpose/entry/route.h"

#include <dlfcn.h>
#include <errno.h>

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
    if (function && routing_is_hooked(name) && routing_prepare(entries, function, false))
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

NOINLINE static struct route route_cuda_name(void *handle, const char *name, const void *caller)
{
    if (!routing_is_hooked(name) && !runtime_exports(name))
        return (struct route){(void *)loader_next_dlsym(), NULL};
    int saved = errno;
    struct route route = route_export(handle, name, caller);
    errno = saved;
    return route;
}

NOINLINE static struct route route_nvml_name(void *handle, const char *name, const void *caller)
{
    void *ours = nvml_memory_export(name);
    if (!ours || handle == RTLD_NEXT)
        return (struct route){(void *)loader_next_dlsym(), NULL};
    int saved = errno;
    void *function = loader_next_dlsym()(handle, name);
    /* Our export must not make a name appear that the process would not have. */
    if (loader_is_ours(function))
        function = loader_dlsym(RTLD_NEXT, name) ?: find_from(caller, name);
    struct route route = answer(function && nvml_memory_is_corrected() ? ours : function, name);
    errno = saved;
    return route;
}

__attribute__((used)) EARLY struct route route_dlsym(void *handle, const char *name,
                                                     uintptr_t unused, const void *caller)
{
    (void)unused;
    if (name && name[0] == 'c' && name[1] == 'u')
        return route_cuda_name(handle, name, caller);
    if (name && name[0] == 'n' && name[1] == 'v')
        return route_nvml_name(handle, name, caller);
    return (struct route){(void *)loader_next_dlsym(), NULL};
}
