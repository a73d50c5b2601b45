#include "interpose/entry/deepbind.h"

#include "interpose/alloc/trim.h"
#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/elf_symbols.h"
#include "interpose/driver/loader.h"
#include "interpose/entry/exports.h"
#include "interpose/session/unseen.h"
#include "interpose/state/state.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

struct rebinding {
    void *handle;
    bool has_driver;
    uintptr_t lowest, highest; /* of the driver's hooked functions */
    bool imports_driver, has_looked_up_driver;
};

static bool driver_is_hooked(void)
{
    return routing_prepare(entries, NULL, false) && options.mode != MODE_OFF;
}

struct driver_state deepbind_before_load(void)
{
    struct driver_state seen = {0};
    size_t total;
    seen.is_initialised =
        driver_is_hooked() && driver.cuCtxGetCurrent(&seen.context) == CUDA_SUCCESS;
    if (seen.context)
        (void)driver.cuMemGetInfo_v2(&seen.free_bytes, &total);
    return seen;
}

static void *replace_import(const char *name, void *data)
{
    static const char *const loader_calls[] = {"dlsym", "dlopen", "dlmopen", "dlclose"};
    struct rebinding *rebinding = data;
    for (size_t i = 0; i < sizeof loader_calls / sizeof *loader_calls; i++)
        if (!strcmp(name, loader_calls[i]))
            return loader_dlsym(RTLD_DEFAULT, name);
    if (!rebinding->has_driver || !routing_is_hooked(name))
        return NULL;
    void *function = loader_dlsym(rebinding->handle, name), *hook = routing_substitute(function);
    rebinding->imports_driver |= hook != function;
    return hook != function ? hook : NULL;
}

/* A constructor runs before the rebinding, and a runtime that it starts keeps what it looks up. */
static void *replace_pointer(void *value, void *data)
{
    struct rebinding *rebinding = data;
    if ((uintptr_t)value < rebinding->lowest || (uintptr_t)value > rebinding->highest)
        return NULL;
    void *hook = routing_substitute(value);
    rebinding->has_looked_up_driver |= hook != value;
    return hook != value ? hook : NULL;
}

struct search {
    const struct link_map *first;
    unsigned skip;
    bool has_begun;
    struct dl_phdr_info object;
    char name[PATH_MAX];
};

static int find_object(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    search->has_begun |= object->dlpi_name == search->first->l_name;
    if (!search->has_begun || search->skip--)
        return 0;
    search->object = *object;
    struct writer name = writer_for_string(search->name, sizeof search->name);
    put(&name, object->dlpi_name);
    return 1;
}

/* False once there is no such object. */
static bool rebind_object(struct rebinding *rebinding, const struct link_map *first, unsigned index)
{
    struct search search = {.first = first, .skip = index};
    if (!dl_iterate_phdr(find_object, &search))
        return false;
    /* It may be another thread's. This waits until it is relocated, and keeps it loaded. */
    const struct link_map *held = loader_reopen(search.name);
    if (held && held->l_addr == search.object.dlpi_addr && !object_find(&search.object, "cuInit")) {
        bool is_done = object_replace_references(&search.object, false, replace_import, rebinding);
        if (rebinding->has_driver)
            is_done &= object_replace_pointers(&search.object, replace_pointer, rebinding);
        if (!is_done)
            coverage_note_gap("a library loaded with RTLD_DEEPBIND could not be rebound");
    }
    if (held)
        loader_close((void *)held);
    return true;
}

void deepbind_rebind(void *handle, const struct driver_state *before)
{
    struct driver_state after = deepbind_before_load();
    struct rebinding rebinding = {handle, driver_is_hooked(), .lowest = UINTPTR_MAX};
    for (int id = 0; rebinding.has_driver && id < HOOK_COUNT; id++) {
        uintptr_t function = (uintptr_t)driver.own[id];
        if (function && function < rebinding.lowest)
            rebinding.lowest = function;
        if (function > rebinding.highest)
            rebinding.highest = function;
    }
    for (unsigned index = 0; rebind_object(&rebinding, handle, index); index++)
        ;
    bool has_changed = after.context != before->context || after.free_bytes < before->free_bytes;
    if ((rebinding.has_looked_up_driver && after.is_initialised) ||
        (rebinding.imports_driver && has_changed)) {
        coverage_note_gap("a constructor used CUDA in a library loaded with RTLD_DEEPBIND");
        trim_idle(EVERY_DEVICE);
    } else if (rebinding.imports_driver && after.is_initialised) {
        unseen_note_init();
    }
}
