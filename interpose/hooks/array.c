/* CUDA arrays. Their size is that of their elements; the driver's padding cannot be had. */
#include "interpose/alloc/alloc.h"
#include "interpose/alloc/context.h"
#include "interpose/alloc/free.h"
#include "interpose/hooks/hooks.h"

/* Bits in each element, or 0 if the format is not known. */
static uint64_t element_bits(CUarray_format format, unsigned channels)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
    case CU_AD_FORMAT_UNORM_INT8X1 ... CU_AD_FORMAT_UNORM_INT8X4:
    case CU_AD_FORMAT_SNORM_INT8X1 ... CU_AD_FORMAT_SNORM_INT8X4:
        return 8ULL * channels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
        return 16ULL * channels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 32ULL * channels;
    case CU_AD_FORMAT_NV12:
        return 12;
    case CU_AD_FORMAT_BC1_UNORM ... CU_AD_FORMAT_BC1_UNORM_SRGB:
    case CU_AD_FORMAT_BC4_UNORM ... CU_AD_FORMAT_BC4_SNORM:
        return 4;
    case CU_AD_FORMAT_BC2_UNORM ... CU_AD_FORMAT_BC3_UNORM_SRGB:
    case CU_AD_FORMAT_BC5_UNORM ... CU_AD_FORMAT_BC7_UNORM_SRGB:
        return 8;
    default:
        return 0;
    }
}

static uint64_t at_level(uint64_t extent, unsigned level)
{
    return extent >> level ? extent >> level : 1;
}

static uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels, uint64_t bits)
{
    bool has_layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < levels || level == 0; level++) {
        uint64_t face = at_level(shape->Width, level) * at_level(shape->Height, level);
        uint64_t depth = at_level(shape->Depth, has_layers ? 0 : level);
        elements += face * depth;
        if (level == 31 || (face == 1 && (has_layers || depth == 1)))
            break;
    }
    return elements * bits / 8;
}

static CUresult create(struct call *call, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    struct context *context = context_owner(context_current());
    if (!context || !call->args[0])
        return alloc_uncounted(call);
    uint64_t bits = element_bits(shape->Format, shape->NumChannels);
    /* These get their memory from cuMemCreate, where it is counted. */
    bool is_hollow = shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING);
    struct request request = {.kind = KIND_ARRAY,
                              .device = context->device,
                              .context = context,
                              .size = is_hollow ? 0 : array_bytes(shape, levels, bits),
                              .size_unknown = !bits};
    return alloc_begin(&request)
               ? alloc_by_driver(call, &request,
                                 (struct answer){(uint64_t *)call->args[0], KEY_ARRAY, NULL})
               : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult hook_array_create(struct call *call)
{
    const CUDA_ARRAY_DESCRIPTOR *flat = (const void *)call->args[1];
    if (!flat)
        return driver_call(call);
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = flat->Width,
                                     .Height = flat->Height,
                                     .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
    return create(call, &shape, 1);
}

/* Only the mipmapped call has a third argument. */
CUresult hook_array_create_3d(struct call *call)
{
    const CUDA_ARRAY3D_DESCRIPTOR *shape = (const void *)call->args[1];
    return shape ? create(call, shape, (unsigned)call->args[2]) : driver_call(call);
}

CUresult hook_array_destroy(struct call *call)
{
    return free_block(call, key_of(KEY_ARRAY, call->args[0]), FREE_HANDLE);
}
