#include "interpose/entry/routing.h"

#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/elf_symbols.h"
#include "interpose/driver/loader.h"
#include "interpose/hooks/hooks.h"
#include "interpose/session/session.h"
#include "report/io/strings.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

void *_Atomic routing_targets[HOOK_COUNT];
static const struct entry *_Atomic ways_in;

static CUresult no_driver(void)
{
    return CUDA_ERROR_NOT_INITIALIZED;
}

/* Everything at once, so that no later call disturbs dlerror. */
static void route_exports(const struct entry *table)
{
    for (int id = 0; id < HOOK_COUNT; id++) {
        void *hidden = loader_dlsym(RTLD_NEXT, hooks[id].name), *target = driver.next[id];
        if (hidden && hidden != target)
            target = hidden; /* an unrelated library's function of the same name */
        else if (!target)
            target = (void *)no_driver;
        else if (options.mode != MODE_OFF)
            target = table[id].hook;
        atomic_store_explicit(&routing_targets[id], target, memory_order_release);
    }
    loader_clear_error();
}

bool routing_prepare(const struct entry *table, const void *found, bool may_load)
{
    ways_in = table;
    if (!session_prepare(found, may_load))
        return false;
    if (!routing_targets[HOOK_COUNT - 1])
        route_exports(table);
    return true;
}

void *routing_resolve(const struct entry *table, enum hook_id id)
{
    int saved = errno;
    void *target = NULL;
    if (!routing_prepare(table, NULL, false)) {
        /* With no driver, the name may be an unrelated library's. That can change, so the answer
         * is not kept. */
        target = objects_find(hooks[id].name);
        if (!target && !routing_prepare(table, NULL, true))
            target = (void *)no_driver;
        loader_clear_error();
    }
    errno = saved;
    return target ? target : routing_targets[id];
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
    const struct entry *table = ways_in;
    for (int id = 0; function && options.mode != MODE_OFF && id < HOOK_COUNT; id++)
        if (function == driver.own[id])
            return routing_targets[id] == table[id].hook ? table[id].exported : table[id].hook;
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

CUresult hook_get_proc_address(struct call *call)
{
    enum { FIRST_64_BIT_VERSION = 3020 };
    const char *name = (const char *)call->args[0];
    void **function = (void **)call->args[1];
    int version = (int)call->args[2];
    CUresult result = driver_call_own(call);
    process_has_runtime = true;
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
