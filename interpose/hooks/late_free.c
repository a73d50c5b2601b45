/* A global that was constructed before CUDA started is destroyed after the driver has shut down.
 * Its cudaFree then stops at the runtime's first question, cuCtxGetCurrent, and never names its
 * pointer to the driver. The program did free the block, so it must not be called a leak. The
 * runtime still holds that pointer in a callee-saved register, where an unwind can read it. */
#include "interpose/alloc/free.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/loader.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/blocks.h"
#include "tracker/stacks/unwind.h"

/* The few between cudaFree and the driver. */
enum { RUNTIME_FRAMES = 5 };

static void free_if_live(uint64_t value)
{
    free_record(value, 0);
    free_record(key_of(KEY_ARRAY, value), 0);
    free_record(key_of(KEY_GL_RESOURCE, value), 0);
}

static bool free_what_it_holds(const struct unwind_frame *frame, void *frames_read)
{
    if (loader_is_ours((const void *)frame->address))
        return true;
    free_if_live(frame->frame_pointer);
    for (int i = 0; i < UNWIND_MAX_REGISTERS; i++)
        free_if_live(frame->saved_registers[i]);
    return ++*(int *)frames_read < RUNTIME_FRAMES;
}

CUresult hook_late_free(struct call *call)
{
    CUresult result = driver_call(call);
    if (result == CUDA_ERROR_DEINITIALIZED && process_is_tracked)
        unwind_walk(free_what_it_holds, &(int){0});
    return result;
}
