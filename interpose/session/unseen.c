#include "interpose/session/unseen.h"

#include "interpose/base/coverage.h"
#include "interpose/base/options.h"
#include "interpose/driver/loader.h"
#include "interpose/session/session.h"
#include "report/io/strings.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_bool has_seen_init, has_namespaces;

void unseen_note_init(void)
{
    has_seen_init = true;
}

void unseen_note_namespace(void)
{
    has_namespaces = true;
}

/* While destructors run, the loader unloads nothing. */
static struct link_map *find_driver(void)
{
    struct link_map *object = _r_debug.r_map;
    while (object && !starts_with(file_name(object->l_name), "libcuda.so"))
        object = object->l_next;
    return object;
}

static bool was_initialised(const struct link_map *driver)
{
    void *handle = loader_reopen(driver->l_name);
    CUresult (*get_current)(CUcontext *) = handle ? loader_dlsym(handle, "cuCtxGetCurrent") : NULL;
    CUresult result = get_current ? get_current(&(CUcontext){0}) : CUDA_ERROR_NOT_INITIALIZED;
    return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
}

/* In every namespace. */
static unsigned count_drivers(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    unsigned count = 0;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;)
        count += contains(line, " r-xp ") && contains(line, "/libcuda.so");
    free(line);
    if (maps)
        (void)fclose(maps);
    return count;
}

/* A process that used the driver wholly out of our sight still gets a report that says so. */
__attribute__((destructor)) static void check_at_exit(void)
{
    if (process_is_forked || options.mode == MODE_OFF)
        return;
    const struct link_map *driver = find_driver();
    if (has_namespaces && count_drivers() > (driver != NULL))
        coverage_note_gap("dlmopen loaded a driver of its own");
    else if (driver && !has_seen_init && was_initialised(driver))
        coverage_note_gap("the driver was started by a route that cannot be hooked");
    if (coverage_gap()) {
        session_read_options();
        if (options.mode != MODE_OFF)
            session_begin();
    }
}
