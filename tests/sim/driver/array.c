#include "array.h"

#include "call.h"
#include "memory.h"

enum { LARGEST_EXTENT = 131072 };

static size_t channel_bytes(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

static size_t at_level(size_t extent, unsigned level)
{
    return extent >> level ? extent >> level : 1;
}

static void release(void *handle)
{
    CUarray array = handle;
    sim_region_give_back(array->region, array->span);
}

static CUresult create(CUarray *result, enum sim_type type, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                       unsigned levels)
{
    SIM_REQUIRE(result && shape && shape->Width && levels && levels <= 32);
    SIM_REQUIRE(shape->NumChannels == 1 || shape->NumChannels == 2 || shape->NumChannels == 4);
    SIM_REQUIRE(shape->Width <= LARGEST_EXTENT && shape->Height <= LARGEST_EXTENT &&
                shape->Depth <= LARGEST_EXTENT);
    size_t element = channel_bytes(shape->Format) * shape->NumChannels;
    SIM_REQUIRE(element);
    struct sim_span span = {0};
    for (unsigned level = 0; level < levels; level++)
        span.size += element * at_level(shape->Width, level) * at_level(shape->Height, level) *
                     at_level(shape->Depth, level);
    struct sim_home home = sim_home_here(SIM_ARRAY_DATA, 0);
    struct sim_region *region;
    SIM_TRY(sim_region_take(home, span.size, &region, &span.base));
    CUarray array = sim_object_new(type, sizeof *array, home.context, release);
    if (!array) {
        sim_region_give_back(region, span);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *array = (struct CUarray_st){array->object, *shape, element * shape->Width, region, span};
    *result = array;
    return CUDA_SUCCESS;
}

CUresult cuArrayCreate(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    SIM_REQUIRE(flat);
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = flat->Width,
                                     .Height = flat->Height,
                                     .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
    return create(array, SIM_ARRAY, &shape, 1);
}

CUresult cuArray3DCreate(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    return create(array, SIM_ARRAY, shape, 1);
}

CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray array)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(shape);
    if (!sim_object_find(array, SIM_ARRAY))
        return CUDA_ERROR_INVALID_HANDLE;
    *shape = array->descriptor;
    return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array)
{
    SIM_ENTER(SIM_NO_FAULT | SIM_NO_CAPTURE);
    return sim_object_destroy(array, SIM_ARRAY);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *mipmap, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    SIM_ENTER(SIM_HEALTHY | SIM_NO_CAPTURE);
    SIM_REQUIRE(mipmap);
    CUarray array;
    SIM_TRY(create(&array, SIM_MIPMAP, shape, levels));
    *mipmap = (CUmipmappedArray)array;
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray mipmap)
{
    SIM_ENTER(SIM_NO_FAULT | SIM_NO_CAPTURE);
    return sim_object_destroy(mipmap, SIM_MIPMAP);
}

/* Handles are small numbers, as the driver's are. */
CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *resource,
                           const CUDA_TEXTURE_DESC *sampling, const CUDA_RESOURCE_VIEW_DESC *view)
{
    static CUtexObject last;
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(texture && resource && sampling && !view);
    *texture = ++last;
    return CUDA_SUCCESS;
}

CUresult cuTexObjectDestroy(CUtexObject texture)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(texture);
    return CUDA_SUCCESS;
}
