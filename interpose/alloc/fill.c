#include "interpose/alloc/fill.h"

#include "interpose/base/options.h"
#include "interpose/driver/driver.h"

#include <string.h>

/* NaN as any floating-point type, and -1 as an integer. */
enum { POISON = 0xff };

/* On a stream of its own: any stream may use the block at once, and no other work is awaited. */
static void fill_now(uint64_t address, unsigned char value, uint64_t size)
{
    CUstream stream;
    if (driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)
        return;
    driver.cuMemsetD8Async(address, value, size, stream);
    driver.cuStreamSynchronize(stream);
    driver.cuStreamDestroy_v2(stream);
}

void fill_block(uint64_t address, const struct request *request)
{
    unsigned char value = options.fill == FILL_POISON ? POISON : 0;
    int mode = driver_relax();
    if (request->kind == KIND_DEVICE)
        fill_now(address, value, request->size);
    else if (request->kind == KIND_ASYNC)
        driver.cuMemsetD8Async(address, value, request->size, request->stream);
    else if (request->kind == KIND_PINNED && !(request->flags & BLOCK_REGISTERED))
        memset((void *)address, value, request->size);
    driver_restore(mode);
}
