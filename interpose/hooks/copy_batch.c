/* The bounds of calls that take a list of operations. One bad operation refuses them all. */
#include "interpose/hooks/copy.h"
#include "interpose/hooks/hooks.h"

/* CUDA_MEMCPY3D_BATCH_OP, which headers before CUDA 12.8 lack. */
struct batch_copy {
    struct batch_operand {
        int type;
        CUdeviceptr address;
        size_t row_length, layer_height; /* 0 where it is packed */
        CUmemLocation hint;
    } source, target;
    size_t width, height, depth;
    unsigned order, flags;
};
enum { OPERAND_POINTER = 1 };

#if CUDA_VERSION >= 12080
_Static_assert(sizeof(struct batch_copy) == sizeof(CUDA_MEMCPY3D_BATCH_OP) &&
                   offsetof(struct batch_copy, target.layer_height) ==
                       offsetof(CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight),
               "the layouts agree");
#endif

/* good is how many of the count operations come before the first bad one. */
static CUresult conclude(struct call *call, size_t good, size_t count)
{
    size_t *failed = (size_t *)call_argument(call, call->hook->failed);
    CUresult result = bounds_verdict(call, good == count);
    if (failed && good < count && result == CUDA_ERROR_INVALID_VALUE)
        *failed = good;
    return result;
}

CUresult hook_copy_batch(struct call *call)
{
    const CUdeviceptr *targets = (const void *)call->args[0],
                      *sources = (const void *)call->args[1];
    const size_t *sizes = (const void *)call->args[2];
    size_t count = targets && sources && sizes ? call->args[3] : 0, i = 0;
    while (i < count && bounds_fit(0, targets[i], sizes[i], true) &&
           bounds_fit(1, sources[i], sizes[i], true))
        i++;
    return conclude(call, i, count);
}

static bool operand_fits(int slot, const struct batch_operand *operand,
                         const struct batch_copy *copy)
{
    uint64_t pitch = operand->row_length ? operand->row_length : copy->width;
    uint64_t rows = operand->layer_height ? operand->layer_height : copy->height;
    uint64_t last_row = multiply_add(copy->depth - 1, rows, copy->height - 1);
    return bounds_fit(slot, operand->address, multiply_add(last_row, pitch, copy->width), true);
}

/* Beside an array the extents count its elements, whose size we do not keep. */
static bool copy_fits(const struct batch_copy *copy)
{
    return copy->source.type != OPERAND_POINTER || copy->target.type != OPERAND_POINTER ||
           !copy->width || !copy->height || !copy->depth ||
           (operand_fits(0, &copy->target, copy) && operand_fits(1, &copy->source, copy));
}

CUresult hook_copy_batch_3d(struct call *call)
{
    const struct hook *hook = call->hook;
    const struct batch_copy *copies = (const void *)call_argument(call, hook->first);
    size_t count = !copies ? 0 : hook->count ? call_argument(call, hook->count) : 1, i = 0;
    while (i < count && copy_fits(&copies[i]))
        i++;
    return conclude(call, i, count);
}

static bool operation_fits(const CUstreamBatchMemOpParams *operation)
{
    /* A wait and a write keep their address in the same place. */
    switch (operation->operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        return bounds_fit(0, operation->writeValue.address, sizeof(uint32_t), false);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        return bounds_fit(0, operation->writeValue.address, sizeof(uint64_t), false);
    default:
        return true;
    }
}

CUresult hook_stream_operations(struct call *call)
{
    const CUstreamBatchMemOpParams *operations = (const void *)call->args[2];
    size_t count = operations ? (unsigned)call->args[1] : 0, i = 0;
    while (i < count && operation_fits(&operations[i]))
        i++;
    return conclude(call, i, count);
}
