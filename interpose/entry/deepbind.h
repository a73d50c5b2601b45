/* An object loaded with RTLD_DEEPBIND binds to its own libraries first, and so to the real dlsym
 * and the real driver. Once it is loaded, its imports are pointed at ours. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

/* Enough to tell whether a constructor has used the driver. */
struct driver_state {
    bool is_initialised;
    CUcontext context;
    size_t free_bytes;
};

struct driver_state deepbind_before_load(void);

/* Rebinds the object of a handle that has just been loaded, and all that came with it. */
void deepbind_rebind(void *handle, const struct driver_state *before);
