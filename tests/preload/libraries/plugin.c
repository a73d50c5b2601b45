/* A plugin that brings its own runtime. */
#include "tests/sim/runtime/cudart.h"

#include <dlfcn.h>

int plugin_allocate(size_t size), plugin_last_error(void), plugin_version(void);
int plugin_allocate_by_lookup(size_t size);
void *plugin_look_up(const char *name);

int plugin_allocate(size_t size)
{
    void *block;
    return (int)cudaMalloc(&block, size); /* plugin leak */
}

int plugin_last_error(void)
{
    return (int)cudaGetLastError();
}

int plugin_version(void)
{
    int version;
    return cudaRuntimeGetVersion(&version) ? 0 : version;
}

void *plugin_look_up(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

int plugin_allocate_by_lookup(size_t size)
{
    void *block;
    __typeof__(cudaMalloc) *allocate = plugin_look_up("cudaMalloc");
    return allocate ? (int)allocate(&block, size) : -1;
}

/* As a library makes a handle: two blocks, by two stacks. */
int pluginCreate(void);
int pluginCreate(void)
{
    return plugin_allocate(8 << 20) || plugin_allocate(1024);
}
