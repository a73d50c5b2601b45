/* The driver refuses a copy or a memset that runs past an allocation, but it knows only slabs. */
#include "interpose/hooks/copy.h"

#include "interpose/alloc/capture.h"
#include "interpose/driver/driver.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/pointer.h"

enum { OPERANDS = 2 };

bool bounds_fit(int operand, uint64_t address, uint64_t bytes, bool may_be_pageable)
{
    struct span *spans = this_thread.spans, displaced = spans[operand];
    uint64_t epoch = atomic_load_explicit(&state.layout_epoch, memory_order_relaxed);
    for (int i = 0; this_thread.span_epoch != epoch && i < CHECKED_SPANS; i++)
        spans[i].high = displaced.high = 0;
    this_thread.span_epoch = epoch;
    int slot = 0;
    while (slot < CHECKED_SPANS && !span_holds(&spans[slot], address, bytes))
        slot++;
    if (slot < CHECKED_SPANS) {
        spans[operand] = spans[slot];
        spans[slot] = displaced;
    }
    if (slot < CHECKED_SPANS || !bytes)
        return true;
    struct location location = lookup_address(address);
    /* Outside any allocation, a host address is pageable memory to the driver. */
    if (location.in_slab && !location.in_block)
        return location.is_pinned && may_be_pageable;
    if (!location.is_leaving) {
        spans[OPERANDS + this_thread.next_span++ % (CHECKED_SPANS - OPERANDS)] = displaced;
        spans[operand] = (struct span){location.base, location.base + location.size};
    }
    return !location.in_block || bytes <= location.base + location.size - address;
}

CUresult bounds_verdict(struct call *call, bool in_bounds)
{
    /* A captured call is checked by the graph, if at all. */
    if (in_bounds || (call->hook->stream && capture_includes(call_stream(call))))
        return call_retrying(call);
    CUresult result = driver_check_context();
    return result == CUDA_SUCCESS ? CUDA_ERROR_INVALID_VALUE : result;
}

static CUresult check_rows(struct call *call, bool may_be_pageable)
{
    const struct hook *hook = call->hook;
    uint64_t bytes = bounds_extent(call);
    return bounds_verdict(call,
                          bounds_fit(0, call_argument(call, hook->first), bytes, may_be_pageable) &&
                              (!hook->second || bounds_fit(1, call_argument(call, hook->second),
                                                           bytes, may_be_pageable)));
}

CUresult hook_copy(struct call *call)
{
    return check_rows(call, true);
}

CUresult hook_copy_mapped(struct call *call)
{
    return check_rows(call, false);
}

/* One side of a 2D or 3D copy. */
struct side {
    CUmemorytype type;
    const void *host;
    CUdeviceptr device;
    uint64_t x, y, z, pitch, rows;
};

static uint64_t base_of(struct side side)
{
    return side.type == CU_MEMORYTYPE_HOST ? (uintptr_t)side.host : side.device;
}

static bool side_is_good(struct side side, uint64_t width, uint64_t height, uint64_t depth)
{
    if (side.type == CU_MEMORYTYPE_ARRAY || !width || !height || !depth)
        return true;
    uint64_t base = base_of(side);
    uint64_t rows = side.rows ? side.rows : height, pitch = side.pitch ? side.pitch : width;
    uint64_t start = multiply_add(multiply_add(side.z, rows, side.y), pitch, side.x);
    uint64_t bytes = multiply_add(multiply_add(depth - 1, rows, height - 1), pitch, width);
    if (bounds_fit(0, base, multiply_add(start, 1, bytes), true))
        return true;
    /* The base may lie outside the allocation, so long as the first byte does not. */
    return !lookup_address(base).in_block && bounds_fit(0, base + start, bytes, true);
}

#define FLAT_SIDE(copy, end)                                                                    \
    (struct side)                                                                               \
    {                                                                                           \
        (copy)->end##MemoryType, (copy)->end##Host, (copy)->end##Device, (copy)->end##XInBytes, \
            (copy)->end##Y, 0, (copy)->end##Pitch, 0                                            \
    }
#define DEEP_SIDE(copy, end)                                                                    \
    (struct side)                                                                               \
    {                                                                                           \
        (copy)->end##MemoryType, (copy)->end##Host, (copy)->end##Device, (copy)->end##XInBytes, \
            (copy)->end##Y, (copy)->end##Z, (copy)->end##Pitch, (copy)->end##Height             \
    }
#define BOTH_ARE_GOOD(copy, SIDE, depth)                                                       \
    (!(copy) || (side_is_good(SIDE(copy, src), (copy)->WidthInBytes, (copy)->Height, depth) && \
                 side_is_good(SIDE(copy, dst), (copy)->WidthInBytes, (copy)->Height, depth)))

CUresult hook_copy_2d(struct call *call)
{
    const CUDA_MEMCPY2D *copy = (const void *)call->args[0];
    return bounds_verdict(call, BOTH_ARE_GOOD(copy, FLAT_SIDE, 1));
}

CUresult hook_copy_3d(struct call *call)
{
    const CUDA_MEMCPY3D *copy = (const void *)call->args[0];
    return bounds_verdict(call, BOTH_ARE_GOOD(copy, DEEP_SIDE, copy->Depth));
}

CUresult hook_copy_3d_peer(struct call *call)
{
    const CUDA_MEMCPY3D_PEER *copy = (const void *)call->args[0];
    return bounds_verdict(call, BOTH_ARE_GOOD(copy, DEEP_SIDE, copy->Depth));
}

uint64_t bounds_overrun_3d(const CUDA_MEMCPY3D *copy)
{
    if (BOTH_ARE_GOOD(copy, DEEP_SIDE, copy->Depth))
        return 0;
    struct side source = DEEP_SIDE(copy, src);
    bool is_target = side_is_good(source, copy->WidthInBytes, copy->Height, copy->Depth);
    return base_of(is_target ? DEEP_SIDE(copy, dst) : source);
}
