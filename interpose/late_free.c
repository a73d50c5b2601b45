/* A global that was constructed before CUDA started is destroyed after the driver has shut down.
 * Its cudaFree then stops at the runtime's first question, cuCtxGetCurrent, and never names its
 * pointer to the driver. The program did free the block, so it must not be called a leak. The
 * runtime still holds that pointer in a callee-saved register, where an unwind can read it. */
#include "interpose/driver.h"
#include "interpose/entry.h"
#include "interpose/loader.h"
#include "interpose/release.h"
#include "tracker/unwind.h"

/* The few between cudaFree and the driver. */
enum { RUNTIME_FRAMES = 5 };

static void free_if_live(uint64_t value)
{
    release_record(value, 0);
    release_record(key_of(KEY_ARRAY, value), 0);
    release_record(key_of(KEY_GL_RESOURCE, value), 0);
}

static bool free_what_it_holds(const struct unwind_frame *frame, void *frames_read)
{
    if (loader_is_ours((const void *)frame->address))
        return true;
    free_if_live(frame->frame_pointer);
    for (int i = 0; i < UNWIND_MOST_REGISTERS; i++)
        free_if_live(frame->saved_registers[i]);
    return ++*(int *)frames_read < RUNTIME_FRAMES;
}

CUresult late_free_get_current(CUcontext *context)
{
    CUresult result = driver.get_current(context);
    if (result == CUDA_ERROR_DEINITIALIZED && session_has_begun && !entry_is_barred())
        unwind_walk(free_what_it_holds, &(int){0});
    return result;
}
