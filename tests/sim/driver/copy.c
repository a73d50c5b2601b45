/* Copies. Every form becomes a three-dimensional one. Compiled twice. */
#include "copy.h"

#include "array.h"
#include "call.h"
#include "context.h"
#include "memory.h"
#include "stream.h"

#include <string.h>

/* One end of a copy, as the caller gave it. */
struct end {
    CUmemorytype type;
    CUdeviceptr address;
    CUarray array;
    size_t x, y, z, pitch, rows;
};

struct extent {
    size_t width, height, depth;
};

/* One end, resolved. */
struct side {
    uint64_t address, pitch, slice;
    uint64_t bytes; /* from the first to the last; 0 for pageable memory, which is not checked */
};

struct copy {
    struct side to, from;
    struct extent extent;
};
_Static_assert(sizeof(struct copy) <= sizeof((struct sim_work){0}.arguments), "a copy is work");

enum manner { BLOCKING, ASYNC };

static bool is_still_there(struct side side)
{
    return !side.bytes || sim_region_is_mapped(side.address, side.bytes);
}

static CUresult run_copy(const uint64_t *arguments)
{
    struct copy copy;
    memcpy(&copy, arguments, sizeof copy);
    if (!is_still_there(copy.to) || !is_still_there(copy.from))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (size_t z = 0; z < copy.extent.depth; z++)
        for (size_t y = 0; y < copy.extent.height; y++)
            memmove((void *)(copy.to.address + z * copy.to.slice + y * copy.to.pitch),
                    (void *)(copy.from.address + z * copy.from.slice + y * copy.from.pitch),
                    copy.extent.width);
    return CUDA_SUCCESS;
}

static CUresult resolve(struct side *side, struct end end, struct extent extent)
{
    if (end.type == CU_MEMORYTYPE_ARRAY) {
        SIM_REQUIRE(sim_object_find(end.array, SIM_ARRAY));
        end.address = end.array->span.base;
        end.pitch = end.array->row_bytes;
        end.rows = end.array->descriptor.Height;
    }
    SIM_REQUIRE(end.address && end.type >= CU_MEMORYTYPE_HOST && end.type <= CU_MEMORYTYPE_UNIFIED);
    SIM_REQUIRE(extent.height == 1 || extent.width <= end.pitch);
    SIM_REQUIRE(extent.depth == 1 || extent.height <= end.rows);
    size_t slice = end.pitch * end.rows;
    *side =
        (struct side){end.address + end.z * slice + end.y * end.pitch + end.x, end.pitch, slice,
                      (extent.depth - 1) * slice + (extent.height - 1) * end.pitch + extent.width};
    if (end.type == CU_MEMORYTYPE_ARRAY)
        SIM_REQUIRE(sim_span_holds(end.array->span, side->address, side->bytes));
    else if (end.type == CU_MEMORYTYPE_DEVICE || sim_allocation_holding(side->address))
        SIM_REQUIRE(sim_in_bounds(side->address, side->bytes));
    else
        side->bytes = 0;
    return CUDA_SUCCESS;
}

static bool is_pinned(struct side side)
{
    const struct sim_allocation *allocation = sim_allocation_holding(side.address);
    return allocation && sim_allocation_is_on_host(allocation);
}

static CUresult copy(struct end to, struct end from, struct extent extent, CUstream stream,
                     enum manner manner)
{
    SIM_TRY(sim_stream_resolve(&stream));
    if (!extent.width || !extent.height || !extent.depth)
        return CUDA_SUCCESS;
    struct copy job = {.extent = extent};
    SIM_TRY(resolve(&job.to, to, extent));
    SIM_TRY(resolve(&job.from, from, extent));
    struct sim_work work = {.run = run_copy};
    memcpy(work.arguments, &job, sizeof job);
    /* Even a blocking copy returns early when it stays on the device. */
    bool waits = !job.to.bytes || !job.from.bytes ||
                 (manner == BLOCKING && (is_pinned(job.to) || is_pinned(job.from)));
    SIM_TRY(sim_stream_submit(stream, &work));
    return waits ? sim_stream_wait(stream) : CUDA_SUCCESS;
}

static struct end device(CUdeviceptr address)
{
    return (struct end){.type = CU_MEMORYTYPE_DEVICE, .address = address};
}

static struct end host(const void *pointer)
{
    return (struct end){.type = CU_MEMORYTYPE_HOST, .address = (uintptr_t)pointer};
}

static struct end unified(CUdeviceptr address)
{
    return (struct end){.type = CU_MEMORYTYPE_UNIFIED, .address = address};
}

static struct end in_array(CUarray array, size_t offset)
{
    return (struct end){.type = CU_MEMORYTYPE_ARRAY, .array = array, .x = offset};
}

static struct extent line(size_t size)
{
    return (struct extent){size, 1, 1};
}

/* The members that the 2D, 3D and peer descriptions have in common. side is src or dst. */
#define END_OF(p, side)                                                                 \
    .type = (p)->side##MemoryType,                                                      \
    .address = (p)->side##MemoryType == CU_MEMORYTYPE_HOST ? (uintptr_t)(p)->side##Host \
                                                           : (p)->side##Device,         \
    .array = (p)->side##Array, .x = (p)->side##XInBytes, .y = (p)->side##Y,             \
    .pitch = (p)->side##Pitch

#define END_3D(p, side) \
    ((struct end){END_OF(p, side), .z = (p)->side##Z, .rows = (p)->side##Height})
#define EXTENT_3D(p) ((struct extent){(p)->WidthInBytes, (p)->Height, (p)->Depth})

static CUresult copy_2d(const CUDA_MEMCPY2D *p, CUstream stream, enum manner manner)
{
    SIM_REQUIRE(p);
    return copy((struct end){END_OF(p, dst)}, (struct end){END_OF(p, src)},
                (struct extent){p->WidthInBytes, p->Height, 1}, stream, manner);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(unified(to), unified(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return copy(unified(to), unified(from), line(size), stream, ASYNC);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(device(to), host(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return copy(device(to), host(from), line(size), stream, ASYNC);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(host(to), device(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return copy(host(to), device(from), line(size), stream, ASYNC);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(device(to), device(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return copy(device(to), device(from), line(size), stream, ASYNC);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext from_context, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_TRY(sim_context_check(to_context));
    SIM_TRY(sim_context_check(from_context));
    return copy(device(to), device(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_context_check(to_context));
    SIM_TRY(sim_context_check(from_context));
    return copy(device(to), device(from), line(size), stream, ASYNC);
}

CUresult cuMemcpyDtoA(CUarray to, size_t offset, CUdeviceptr from, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(in_array(to, offset), device(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyAtoD(CUdeviceptr to, CUarray from, size_t offset, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(device(to), in_array(from, offset), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyHtoA(CUarray to, size_t offset, const void *from, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(in_array(to, offset), host(from), line(size), NULL, BLOCKING);
}

CUresult cuMemcpyAtoH(void *to, CUarray from, size_t offset, size_t size)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy(host(to), in_array(from, offset), line(size), NULL, BLOCKING);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *p)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy_2d(p, NULL, BLOCKING);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *p)
{
    SIM_ENTER(SIM_HEALTHY);
    return copy_2d(p, NULL, BLOCKING);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *p, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return copy_2d(p, stream, ASYNC);
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D *p)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(p);
    return copy(END_3D(p, dst), END_3D(p, src), EXTENT_3D(p), NULL, BLOCKING);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *p, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(p);
    return copy(END_3D(p, dst), END_3D(p, src), EXTENT_3D(p), stream, ASYNC);
}

CUresult cuMemcpy3DPeer(const CUDA_MEMCPY3D_PEER *p)
{
    SIM_ENTER(SIM_HEALTHY);
    SIM_REQUIRE(p);
    return copy(END_3D(p, dst), END_3D(p, src), EXTENT_3D(p), NULL, BLOCKING);
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER *p, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(p);
    return copy(END_3D(p, dst), END_3D(p, src), EXTENT_3D(p), stream, ASYNC);
}

static CUresult check_batch_stream(CUstream stream)
{
    SIM_REQUIRE(stream != CU_STREAM_LEGACY && (stream || SIM_DEFAULT_STREAM != CU_STREAM_LEGACY));
    return CUDA_SUCCESS;
}

static CUresult copy_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes,
                           size_t count, size_t *failed, CUstream stream)
{
    *failed = SIZE_MAX;
    SIM_REQUIRE(to && from && sizes && count);
    SIM_TRY(check_batch_stream(stream));
    for (*failed = 0; *failed < count; ++*failed)
        SIM_TRY(copy(unified(to[*failed]), unified(from[*failed]), line(sizes[*failed]), stream,
                     ASYNC));
    *failed = SIZE_MAX;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyBatchAsync(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *attribute_starts,
                            size_t attribute_count, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(attributes && attribute_starts && attribute_count);
    return copy_batch(to, from, sizes, count, &(size_t){0}, stream);
}

CUresult cuMemcpyBatchAsync_v1(CUdeviceptr *, CUdeviceptr *, size_t *, size_t, CUmemcpyAttributes *,
                               size_t *, size_t, size_t *, CUstream)
    SIM_STREAMED_SYMBOL("cuMemcpyBatchAsync");
CUresult cuMemcpyBatchAsync_v1(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,
                               CUmemcpyAttributes *attributes, size_t *attribute_starts,
                               size_t attribute_count, size_t *failed, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(attributes && attribute_starts && attribute_count && failed);
    return copy_batch(to, from, sizes, count, failed, stream);
}

CUresult cuMemcpyWithAttributesAsync_v1(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes *,
                                        CUstream)
    SIM_STREAMED_SYMBOL("cuMemcpyWithAttributesAsync");
CUresult cuMemcpyWithAttributesAsync_v1(CUdeviceptr to, CUdeviceptr from, size_t size,
                                        CUmemcpyAttributes *attributes, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(attributes);
    return copy_batch(&to, &from, &size, 1, &(size_t){0}, stream);
}

static struct end operand(const CUmemcpy3DOperand *given, CUextent3D extent)
{
    struct end end = unified(given->op.ptr.ptr);
    end.pitch = given->op.ptr.rowLength ? given->op.ptr.rowLength : extent.width;
    end.rows = given->op.ptr.layerHeight ? given->op.ptr.layerHeight : extent.height;
    return end;
}

/* Arrays are not modelled. */
static CUresult copy_batch_3d(size_t count, const CUDA_MEMCPY3D_BATCH_OP *list, CUstream stream)
{
    SIM_REQUIRE(count && list);
    SIM_TRY(check_batch_stream(stream));
    for (const CUDA_MEMCPY3D_BATCH_OP *p = list; p < list + count; p++) {
        SIM_REQUIRE(p->src.type == CU_MEMCPY_OPERAND_TYPE_POINTER && p->dst.type == p->src.type);
        SIM_TRY(copy(operand(&p->dst, p->extent), operand(&p->src, p->extent),
                     (struct extent){p->extent.width, p->extent.height, p->extent.depth}, stream,
                     ASYNC));
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpy3DBatchAsync(size_t count, CUDA_MEMCPY3D_BATCH_OP *list, unsigned long long flags,
                              CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(!flags);
    return copy_batch_3d(count, list, stream);
}

CUresult cuMemcpy3DWithAttributesAsync_v1(CUDA_MEMCPY3D_BATCH_OP *, unsigned long long, CUstream)
    SIM_STREAMED_SYMBOL("cuMemcpy3DWithAttributesAsync");
CUresult cuMemcpy3DWithAttributesAsync_v1(CUDA_MEMCPY3D_BATCH_OP *one, unsigned long long flags,
                                          CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(!flags);
    return copy_batch_3d(1, one, stream);
}

#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
CUresult sim_copy_check(const CUDA_MEMCPY3D *p)
{
    struct side side;
    SIM_REQUIRE(p && p->WidthInBytes && p->Height && p->Depth);
    SIM_TRY(resolve(&side, END_3D(p, dst), EXTENT_3D(p)));
    return resolve(&side, END_3D(p, src), EXTENT_3D(p));
}
#endif
