/* Loads that would leave our exports out of an object's sight. */
#include "interpose/driver/elf_symbols.h"
#include "interpose/driver/loader.h"
#include "interpose/entry/deepbind.h"
#include "interpose/entry/route.h"
#include "interpose/session/unseen.h"
#include "interpose/state/entry_guard.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

typedef void *dlopen_function(const char *name, int mode);

EARLY static dlopen_function *next_dlopen(void)
{
    static void *cache;
    return loader_next("dlopen", &cache);
}

static void *own_dlopen(const char *name, void *function)
{
    return strcmp(name, "dlopen") ? NULL : function;
}

static int restore_own_dlopen(struct dl_phdr_info *object, size_t size, void *function)
{
    (void)size;
    if (segment_holding(object, (uintptr_t)function))
        (void)object_replace_references(object, true, own_dlopen, function);
    return 0;
}

/* Nsight Compute finds its own library by the address of dlopen, which would now be ours. */
__attribute__((constructor)) static void spare_next_interposer(void)
{
    dl_iterate_phdr(restore_own_dlopen, (void *)next_dlopen());
}

static struct link_map *object_at(const void *address)
{
    Dl_info info;
    struct link_map *object;
    return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) ? object : _r_debug.r_map;
}

/* The folders in which the loader looks for the object's libraries, or NULL. Free it. */
static Dl_serinfo *search_path_of(struct link_map *object)
{
    Dl_serinfo size,
        *path = dlinfo(object, RTLD_DI_SERINFOSIZE, &size) ? NULL : malloc(size.dls_size);
    if (path) {
        *path = size;
        (void)dlinfo(object, RTLD_DI_SERINFO, path);
    }
    return path;
}

static const char *folder_at(const Dl_serinfo *path, unsigned index)
{
    return ((const Dl_serpath *)(const void *)path->dls_serpath)[index].dls_name;
}

/* Folders that end our own search path too are left to the loader, which knows its cache. */
static bool find_in_run_path(const char *name, struct link_map *caller, char *found)
{
    Dl_serinfo *theirs = search_path_of(caller), *ours = search_path_of(object_at(next_dlopen));
    unsigned count = theirs && ours ? theirs->dls_cnt : 0;
    for (unsigned own = count ? ours->dls_cnt : 0;
         count && own && !strcmp(folder_at(theirs, count - 1), folder_at(ours, own - 1)); own--)
        count--;
    bool exists = false;
    for (unsigned i = 0; i < count && !exists; i++) {
        struct writer path = writer_for_string(found, PATH_MAX);
        print(&path, "%s/%s", folder_at(theirs, i), name);
        exists = !access(found, R_OK);
    }
    free(theirs);
    free(ours);
    return exists;
}

static bool expand_origin(const char *name, const struct link_map *caller, char *found)
{
    size_t length = starts_with(name, "$ORIGIN/") ? 7 : starts_with(name, "${ORIGIN}/") ? 9 : 0;
    if (!length || !realpath(*caller->l_name ? caller->l_name : "/proc/self/exe", found))
        return false;
    char *end = strrchr(found, '/');
    struct writer rest = writer_for_string(end, PATH_MAX - (size_t)(end - found));
    put(&rest, name + length);
    return true;
}

/* The loader takes the run path and $ORIGIN from whoever calls it, and here that is us. */
static const char *as_caller_names_it(const char *name, const void *caller, char found[PATH_MAX])
{
    bool is_found = strchr(name, '/') ? expand_origin(name, object_at(caller), found)
                                      : find_in_run_path(name, object_at(caller), found);
    return is_found ? found : name;
}

NOINLINE static struct route load_deeply(const char *name, int mode, const void *caller)
{
    const struct route forward = {(void *)next_dlopen(), NULL};
    ENTRY_GUARD(forward);
    char found[PATH_MAX];
    void *handle = loader_reopen(name);
    if (!handle)
        handle = loader_reopen(name = as_caller_names_it(name, caller, found));
    if (handle) {
        loader_close(handle);
        return forward;
    }
    struct driver_state before = deepbind_before_load();
    handle = next_dlopen()(name, mode);
    if (handle) {
        deepbind_rebind(handle, &before);
        loader_clear_error();
    }
    return (struct route){NULL, handle};
}

__attribute__((used)) EARLY struct route route_dlopen(const char *name, int mode, uintptr_t unused,
                                                      const void *caller)
{
    (void)unused;
    if (name && (mode & (RTLD_DEEPBIND | RTLD_NOLOAD)) == RTLD_DEEPBIND)
        return load_deeply(name, mode, caller);
    return (struct route){(void *)next_dlopen(), NULL};
}

__attribute__((used)) struct route route_dlmopen(void)
{
    unseen_note_namespace();
    return (struct route){loader_dlsym(RTLD_NEXT, "dlmopen"), NULL};
}
