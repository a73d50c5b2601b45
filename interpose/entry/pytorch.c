/* libc10_cuda calls these two functions of libc10 at every allocation, free and final failure,
 * whether or not a profiler listens. If a signature changes so does its name, and they fall silent.
 */
#include "interpose/alloc/failure.h"
#include "interpose/driver/elf_symbols.h"
#include "interpose/hooks/tensor.h"
#include "tracker/stacks/guard.h"
#include "tracker/stacks/module.h"

#define PYTORCH_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

enum { C10_CUDA = 1 };

struct c10_device {
    int8_t type;
    uint8_t index;
};

void report_usage(void *pointer, int64_t size, size_t allocated, size_t reserved,
                  struct c10_device device) __asm__(PYTORCH_USAGE);
void report_failure(int64_t size, size_t allocated, size_t reserved,
                    struct c10_device device) __asm__(PYTORCH_OUT_OF_MEMORY);

/* Python loads libc10 locally, out of RTLD_NEXT's reach, and a plugin host may unload it. */
static void *find_hidden(const char *name)
{
    guard_enter();
    void *function = objects_find_next(name);
    guard_leave();
    return function;
}

static void *hidden_report_usage(void)
{
    static void *_Atomic function;
    static _Atomic uint64_t found_in = UINT64_MAX;
    uint64_t closes = modules_closes;
    if (found_in != closes || !function) {
        function = find_hidden(PYTORCH_USAGE);
        found_in = closes;
    }
    return function;
}

EXPORT void report_usage(void *pointer, int64_t size, size_t allocated, size_t reserved,
                         struct c10_device device)
{
    if (device.type == C10_CUDA)
        tensor_note(KIND_TENSOR, device.index, pointer, size, allocated);
    __typeof__(report_usage) *hidden = hidden_report_usage();
    if (hidden)
        hidden(pointer, size, allocated, reserved, device);
}

EXPORT void report_failure(int64_t size, size_t allocated, size_t reserved,
                           struct c10_device device)
{
    if (device.type == C10_CUDA)
        tensor_note(KIND_TENSOR, device.index, NULL, size, allocated);
    __typeof__(report_failure) *hidden = find_hidden(PYTORCH_OUT_OF_MEMORY);
    if (hidden)
        hidden(size, allocated, reserved, device);
}
