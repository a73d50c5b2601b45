/* Memsets and single-word writes. Compiled twice. */
#include "call.h"
#include "memory.h"
#include "stream.h"

#include <string.h>

struct fill {
    uint64_t address, pitch, value, element_size, width, height;
};

static size_t bytes_spanned(struct fill fill)
{
    size_t row, rows, total;
    if (__builtin_mul_overflow(fill.width, fill.element_size, &row) ||
        __builtin_mul_overflow(fill.height - 1, fill.pitch, &rows) ||
        __builtin_add_overflow(row, rows, &total))
        return SIZE_MAX;
    return total;
}

static CUresult run_fill(const uint64_t *arguments)
{
    struct fill fill;
    memcpy(&fill, arguments, sizeof fill);
    if (!sim_region_is_mapped(fill.address, bytes_spanned(fill)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    size_t size = fill.width * fill.element_size;
    for (size_t y = 0; y < fill.height; y++) {
        char *row = (char *)(fill.address + y * fill.pitch);
        memcpy(row, &fill.value, fill.element_size);
        for (size_t done = fill.element_size; done < size; done *= 2)
            memcpy(row + done, row, done < size - done ? done : size - done);
    }
    return CUDA_SUCCESS;
}

static CUresult set_async(struct fill fill, CUstream stream)
{
    SIM_TRY(sim_stream_resolve(&stream));
    if (!fill.width || !fill.height)
        return CUDA_SUCCESS;
    SIM_REQUIRE(fill.address % fill.element_size == 0);
    SIM_REQUIRE(fill.height == 1 || fill.width <= fill.pitch / fill.element_size);
    /* The driver does not check what it only records. */
    if (stream->capture == CU_STREAM_CAPTURE_STATUS_NONE)
        SIM_REQUIRE(sim_in_bounds(fill.address, bytes_spanned(fill)));
    struct sim_work work = {.run = run_fill};
    memcpy(work.arguments, &fill, sizeof fill);
    return sim_stream_submit(stream, &work);
}

/* Blocks only for memory that the host can see. */
static CUresult set(struct fill fill)
{
    CUstream stream = NULL;
    SIM_TRY(sim_stream_resolve(&stream));
    SIM_TRY(set_async(fill, stream));
    const struct sim_allocation *target = sim_allocation_holding(fill.address);
    bool visible =
        target && (sim_allocation_is_on_host(target) || target->home.kind == SIM_MANAGED);
    return visible ? sim_stream_wait(stream) : CUDA_SUCCESS;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count)
{
    SIM_ENTER(SIM_HEALTHY);
    return set((struct fill){to, 0, value, sizeof value, count, 1});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return set_async((struct fill){to, 0, value, sizeof value, count, 1}, stream);
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count)
{
    SIM_ENTER(SIM_HEALTHY);
    return set((struct fill){to, 0, value, sizeof value, count, 1});
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return set_async((struct fill){to, 0, value, sizeof value, count, 1}, stream);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count)
{
    SIM_ENTER(SIM_HEALTHY);
    return set((struct fill){to, 0, value, sizeof value, count, 1});
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return set_async((struct fill){to, 0, value, sizeof value, count, 1}, stream);
}

CUresult cuMemsetD2D8(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
                      size_t height)
{
    SIM_ENTER(SIM_HEALTHY);
    return set((struct fill){to, pitch, value, sizeof value, width, height});
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
                           size_t height, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return set_async((struct fill){to, pitch, value, sizeof value, width, height}, stream);
}

CUresult cuMemsetD2D16(CUdeviceptr to, size_t pitch, unsigned short value, size_t width,
                       size_t height)
{
    SIM_ENTER(SIM_HEALTHY);
    return set((struct fill){to, pitch, value, sizeof value, width, height});
}

CUresult cuMemsetD2D16Async(CUdeviceptr to, size_t pitch, unsigned short value, size_t width,
                            size_t height, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return set_async((struct fill){to, pitch, value, sizeof value, width, height}, stream);
}

CUresult cuMemsetD2D32(CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height)
{
    SIM_ENTER(SIM_HEALTHY);
    return set((struct fill){to, pitch, value, sizeof value, width, height});
}

CUresult cuMemsetD2D32Async(CUdeviceptr to, size_t pitch, unsigned value, size_t width,
                            size_t height, CUstream stream)
{
    SIM_ENTER(SIM_DRIVER);
    return set_async((struct fill){to, pitch, value, sizeof value, width, height}, stream);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value, unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
    return set_async((struct fill){to, 0, value, sizeof value, 1, 1}, stream);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr to, cuuint64_t value, unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
    return set_async((struct fill){to, 0, value, sizeof value, 1, 1}, stream);
}

/* Only writes are modelled. */
CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *operations,
                            unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(operations && !flags);
    for (const CUstreamBatchMemOpParams *p = operations; p < operations + count; p++) {
        bool is_wide = p->operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
        SIM_REQUIRE(is_wide || p->operation == CU_STREAM_MEM_OP_WRITE_VALUE_32);
        SIM_TRY(set_async(
            (struct fill){p->writeValue.address, 0, p->writeValue.value64, is_wide ? 8 : 4, 1, 1},
            stream));
    }
    return CUDA_SUCCESS;
}
