/* Hearing of each unload, so that a warm call need not ask the loader whether there was one. */
#include "interpose/books.h"
#include "interpose/loader.h"
#include "tracker/module.h"

#include <dlfcn.h>

EXPORT int dlclose(void *handle)
{
    modules_begin_close();
    int result = loader_close(handle);
    modules_end_close();
    return result;
}
