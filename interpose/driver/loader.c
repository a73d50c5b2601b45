#include "interpose/driver/loader.h"

#include "interpose/base/compiler.h"
#include "report/io/strings.h"

#include <dlfcn.h>
#include <stdlib.h>

/* The first on each architecture, which every later glibc keeps. A look-up that fails allocates
 * its message, and the caller may be a wrapper of malloc that is still looking for the real one. */
#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

/* Interposers define their symbols without a version. */
EARLY static void *glibc_function(const char *name)
{
    return dlvsym(RTLD_DEFAULT, name, FIRST_GLIBC);
}

EARLY static dlsym_function *glibc_dlsym(void)
{
    static dlsym_function *cached;
    dlsym_function *function = __atomic_load_n(&cached, __ATOMIC_RELAXED);
    if (!function) {
        function = glibc_function("dlsym");
        __atomic_store_n(&cached, function, __ATOMIC_RELAXED);
    }
    return function;
}

void *loader_reopen(const char *path)
{
    void *(*open_library)(const char *, int) = glibc_function("dlopen");
    return open_library ? open_library(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

EARLY void *loader_dlsym(void *handle, const char *name)
{
    /* Volatile rules out a tail call: RTLD_NEXT must see this library as the caller. */
    void *volatile address = glibc_dlsym()(handle, name);
    return address;
}

EARLY void *loader_next(const char *name, void **cache)
{
    void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!function) {
        function = loader_dlsym(RTLD_NEXT, name);
        function = function ? function : glibc_function(name);
        __atomic_store_n(cache, function, __ATOMIC_RELAXED);
    }
    return function;
}

EARLY dlsym_function *loader_next_dlsym(void)
{
    static void *cache;
    return loader_next("dlsym", &cache);
}

int loader_close(void *handle)
{
    static void *cache;
    return ((int (*)(void *))loader_next("dlclose", &cache))(handle);
}

void loader_clear_error(void)
{
    /* glibc frees a message only at the next call, and LeakSanitizer would blame the program. */
    if (dlerror())
        (void)dlerror();
}

bool loader_is_ours(const void *address)
{
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    extern const char _end[] __attribute__((visibility("hidden")));
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_end;
}

bool loader_is_preloaded(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) && contains(getenv("LD_PRELOAD"), file_name(info.dli_fname));
}
