/* A plugin whose constructor starts its runtime, and leaks. */
#include "tests/sim/runtime/cudart.h"

int plugin_allocate(size_t size);

int plugin_allocate(size_t size)
{
    void *block;
    return (int)cudaMalloc(&block, size);
}

__attribute__((constructor)) static void allocate_early(void)
{
    plugin_allocate(512);
}
