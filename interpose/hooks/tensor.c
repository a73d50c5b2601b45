#include "interpose/hooks/tensor.h"

#include "interpose/alloc/failure.h"
#include "interpose/base/options.h"
#include "interpose/state/entry_guard.h"

void tensor_note(enum kind kind, int device, const void *pointer, int64_t size,
                 uint64_t framework_total)
{
    if (!process_is_tracked || !options.tensors || options.mode == MODE_OFF || !size ||
        !is_device(device))
        return;
    ENTRY_GUARD();
    struct tensor tensor = {kind, device, (uintptr_t)pointer, (uint64_t)size, framework_total};
    if (size < 0) {
        tensor_remove(&tensor);
    } else if (pointer) {
        tensor_add(&tensor);
        failure_end(NULL);
    } else {
        failure_end(&(struct request){.kind = KIND_DEVICE,
                                      .device = device,
                                      .size = tensor.size,
                                      .stack = tensor_stack(kind)});
    }
}
