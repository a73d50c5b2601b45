/* Hearing of each unload, so that a warm call need not ask the loader whether there was one. */
#include "interpose/base/compiler.h"
#include "interpose/driver/loader.h"
#include "tracker/stacks/module.h"

#include <dlfcn.h>

EXPORT int dlclose(void *handle)
{
    modules_begin_close();
    int result = loader_close(handle);
    modules_end_close();
    return result;
}
