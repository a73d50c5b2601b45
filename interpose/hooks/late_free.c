/* A global that was constructed before CUDA started is destroyed after the driver has shut down.
 * Its cudaFree then stops at the runtime's first question, cuCtxGetCurrent, and never names its
 * pointer to the driver. The program did free the block, so it must not be called a leak. The
 * runtime still holds that pointer in a callee-saved register, where an unwind can read it. So does
 * a late cudaMemcpy, and only the frames' names tell the two apart. */
#include "interpose/alloc/free.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/loader.h"
#include "interpose/hooks/hooks.h"
#include "interpose/session/reporting.h"
#include "interpose/state/blocks.h"
#include "report/io/log.h"
#include "tracker/stacks/unwind.h"

/* The frames between cudaFree and the driver are few. With no names, only the first can be trusted.
 */
enum {
    MAX_FRAMES = 10,
    UNNAMED_FRAMES = 5,
    REGISTERS = UNWIND_MAX_REGISTERS + 1,
    KNOWN_ROLES = 64
};

struct late_call {
    unsigned count;
    struct late_frame {
        struct module *module;
        uintptr_t address, registers[REGISTERS];
    } frames[MAX_FRAMES];
};

static bool read_frame(const struct unwind_frame *frame, void *data)
{
    struct late_call *late = data;
    if (!frame->address || loader_is_ours((const void *)frame->address))
        return true;
    struct late_frame *copy = &late->frames[late->count++];
    *copy =
        (struct late_frame){module_at(frame->address - 1), frame->address, {frame->frame_pointer}};
    memcpy(copy->registers + 1, frame->saved_registers, sizeof frame->saved_registers);
    return late->count < MAX_FRAMES;
}

/* The key of the live block that value names, or 0. */
static uint64_t live_key(uint64_t value)
{
    const uint64_t keys[] = {value, key_of(KEY_ARRAY, value), key_of(KEY_GL_RESOURCE, value)};
    for (size_t i = 0; value && i < sizeof keys / sizeof *keys; i++)
        if (block_serial_of(keys[i]))
            return keys[i];
    return 0;
}

/* Counts the blocks in the registers of the first frames, and may end them. A register that still
 * has the caller's value was not loaded by the call. */
static unsigned visit_blocks(const struct late_call *late, unsigned frames,
                             const struct late_frame *caller, bool frees)
{
    unsigned count = 0;
    for (const struct late_frame *frame = late->frames; frame < late->frames + frames; frame++)
        for (int i = 0; i < REGISTERS; i++) {
            uint64_t key = caller && caller->registers[i] == frame->registers[i]
                               ? 0
                               : live_key(frame->registers[i]);
            count += key != 0;
            if (key && frees)
                free_record(key, 0);
        }
    return count;
}

static enum runtime_role role_of(const struct late_frame *frame)
{
    static _Atomic uintptr_t known[KNOWN_ROLES]; /* an address, and two bits of role */
    _Atomic uintptr_t *slot = &known[frame->address % KNOWN_ROLES];
    uintptr_t entry = *slot;
    if (entry >> 2 != frame->address)
        *slot = entry = frame->address << 2 | reporting_role_of(frame->module, frame->address);
    return entry & 3;
}

static void judge(const struct late_call *late)
{
    static atomic_bool has_warned;
    unsigned unnamed = 0;
    bool has_names = false;
    for (unsigned i = 0; i < late->count && late->frames[i].module == late->frames[0].module; i++) {
        enum runtime_role role = role_of(&late->frames[i]);
        if (role == ROLE_FREE) {
            if (!visit_blocks(late, i + 1, i + 1 < late->count ? &late->frames[i + 1] : NULL, true))
                visit_blocks(late, i + 1, NULL, true);
            return;
        }
        has_names |= role == ROLE_NAMED;
        unnamed += unnamed < UNNAMED_FRAMES;
    }
    if (!has_names && visit_blocks(late, unnamed, NULL, true) &&
        !atomic_exchange(&has_warned, true))
        log_remember("a CUDA call after shutdown named a block, which is taken as freed. The "
                     "program has no symbols, so that is not proven");
}

CUresult hook_late_free(struct call *call)
{
    CUresult result = driver_call(call);
    if (result != CUDA_ERROR_DEINITIALIZED || !process_is_tracked || !process_has_runtime)
        return result;
    struct late_call late = {0};
    unwind_walk(read_frame, &late);
    if (visit_blocks(&late, late.count, NULL, false))
        judge(&late);
    return result;
}
