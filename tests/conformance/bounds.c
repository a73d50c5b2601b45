/* Copies and memsets are refused when they leave a block, although the slab goes on. */
#include "rig.h"

/* Every access reaches over exactly SPAN bytes from its address, whatever its shape. */
enum { SPAN = 320, WIDTH = 64, PITCH = 256, PITCH_3D = 64, ROWS_3D = 3 };

static char host[4 * SPAN];
static CUdeviceptr other;
static CUarray array;
static CUstream stream;

enum direction { WRITE, READ };

/* Fills in both ends of a 2D or 3D description: `at` in the block, and a host buffer. */
#define ENDS(at, direction, pitch)                                                               \
    .dstMemoryType = (direction) == WRITE ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,           \
    .srcMemoryType = (direction) == READ ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,            \
    .dstDevice = (at), .srcDevice = (at), .dstHost = host, .srcHost = host, .dstPitch = (pitch), \
    .srcPitch = (pitch), .WidthInBytes = WIDTH, .Height = 2
#define RECTANGLE(at, direction) (&(CUDA_MEMCPY2D){ENDS(at, direction, PITCH)})
#define SECOND_ROW_ON(at, direction) \
    (&(CUDA_MEMCPY2D){ENDS((at)-PITCH, direction, PITCH), .dstY = 1, .srcY = 1})
#define DEPTH .dstHeight = ROWS_3D, .srcHeight = ROWS_3D, .Depth = 2
#define BOX(at, direction) (&(CUDA_MEMCPY3D){ENDS(at, direction, PITCH_3D), DEPTH})
#define PEER_BOX(at, direction)                                                         \
    (&(CUDA_MEMCPY3D_PEER){ENDS(at, direction, PITCH_3D), DEPTH, .dstContext = primary, \
                           .srcContext = primary})

static CUresult copy_batch(CUdeviceptr to, CUdeviceptr from)
{
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t size = SPAN, first = 0;
    return cuMemcpyBatchAsync(&to, &from, &size, 1, &attributes, &first, 1, stream);
}

#define TRY(call) observe("%s: %s = %d", place, #call, call)

static void access_as_device_memory(const char *place, CUdeviceptr at)
{
    TRY(cuMemcpyHtoD(at, host, SPAN));
    TRY(cuMemcpyDtoH(host, at, SPAN));
    TRY(cuMemcpyDtoD(at, other, SPAN));
    TRY(cuMemcpyDtoD(other, at, SPAN));
    TRY(cuMemcpyHtoDAsync(at, host, SPAN, stream));
    TRY(cuMemcpyDtoHAsync(host, at, SPAN, stream));
    TRY(cuMemcpyDtoDAsync(at, other, SPAN, stream));
    TRY(cuMemcpyDtoDAsync(other, at, SPAN, stream));
    TRY(cuMemcpyPeer(at, primary, other, primary, SPAN));
    TRY(cuMemcpyPeerAsync(other, primary, at, primary, SPAN, stream));
    TRY(cuMemcpyDtoA(array, 0, at, SPAN));
    TRY(cuMemcpyAtoD(at, array, 0, SPAN));
    TRY(cuMemcpy2D(RECTANGLE(at, WRITE)));
    TRY(cuMemcpy2D(RECTANGLE(at, READ)));
    TRY(cuMemcpy2D(SECOND_ROW_ON(at, WRITE)));
    TRY(cuMemcpy2DUnaligned(RECTANGLE(at, WRITE)));
    TRY(cuMemcpy2DAsync(RECTANGLE(at, WRITE), stream));
    TRY(cuMemcpy2DAsync(SECOND_ROW_ON(at, READ), stream));
    TRY(cuMemcpy3D(BOX(at, WRITE)));
    TRY(cuMemcpy3DAsync(BOX(at, READ), stream));
    TRY(cuMemcpy3DPeer(PEER_BOX(at, READ)));
    TRY(cuMemcpy3DPeerAsync(PEER_BOX(at, WRITE), stream));
    TRY(cuMemsetD8(at, 1, SPAN));
    TRY(cuMemsetD16(at, 1, SPAN / 2));
    TRY(cuMemsetD32(at, 1, SPAN / 4));
    TRY(cuMemsetD8Async(at, 1, SPAN, stream));
    TRY(cuMemsetD16Async(at, 1, SPAN / 2, stream));
    TRY(cuMemsetD32Async(at, 1, SPAN / 4, stream));
    TRY(cuMemsetD2D8(at, PITCH, 1, WIDTH, 2));
    TRY(cuMemsetD2D16(at, PITCH, 1, WIDTH / 2, 2));
    TRY(cuMemsetD2D32(at, PITCH, 1, WIDTH / 4, 2));
    TRY(cuMemsetD2D8Async(at, PITCH, 1, WIDTH, 2, stream));
    TRY(cuMemsetD2D16Async(at, PITCH, 1, WIDTH / 2, 2, stream));
    TRY(cuMemsetD2D32Async(at, PITCH, 1, WIDTH / 4, 2, stream));
    MUST(cuCtxSynchronize());
}

/* Only for addresses inside a live block: these calls take any other for host memory and crash. */
static void access_in_every_way(const char *place, CUdeviceptr at)
{
    TRY(cuMemcpy(at, (uintptr_t)host, SPAN));
    TRY(cuMemcpy((uintptr_t)host, at, SPAN));
    TRY(cuMemcpyAsync(at, other, SPAN, stream));
    TRY(cuMemcpyAsync(other, at, SPAN, stream));
    int version;
    MUST(cuDriverGetVersion(&version));
    if (version >= 13000) {
        TRY(copy_batch(at, other));
        TRY(copy_batch(other, at));
    }
    access_as_device_memory(place, at);
}

static void probe_block(size_t size)
{
    other = allocate(SPAN);
    stream = new_stream();
    MUST(cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){SPAN, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1}));
    struct row row = row_allocate(size);
    MUST(cuMemsetD32(row.before, 7, size / 4));
    MUST(cuMemsetD32(row.after, 7, size / 4));

    access_in_every_way("inside", row.block + PITCH);
    access_in_every_way("up to the end", row.block + size - SPAN);
    access_in_every_way("8 bytes over", row.block + size - SPAN + 8);
    MUST(cuMemFree(row.block));
    access_as_device_memory("freed", row.block + PITCH);
    VERIFY(holds_only(row.before, size, 7) && holds_only(row.after, size, 7));

    row_free_neighbours(row);
    MUST(cuArrayDestroy(array));
    MUST(cuStreamDestroy(stream));
    MUST(cuMemFree(other));
}

CASE(calls, bounds_of_small_block, ANY_FREE)
{
    probe_block(1000);
}

CASE(calls, bounds_of_block_without_padding, ANY_FREE)
{
    probe_block(4096);
}

CASE(calls, bounds_of_large_block, ANY_FREE)
{
    probe_block(3 * MIB + 8);
}

CASE(calls, bounds_to_the_byte, ANY_FREE)
{
    struct row row = row_allocate(1001);
    SHOW(cuMemsetD8(row.block, 1, 1001));
    SHOW(cuMemsetD8(row.block, 1, 1002));
    SHOW(cuMemcpyHtoD(row.block + 1000, host, 1));
    SHOW(cuMemcpyHtoD(row.block + 1000, host, 2));
    SHOW(cuMemcpyHtoD(row.block + 1001, host, 1));
    SHOW(cuMemcpyHtoD(row.block + 1001, host, 0));
    SHOW(cuMemsetD8(row.block + 1001, 1, 1));
    SHOW(cuMemsetD32(row.block + 2, 1, 1));
    SHOW(cuMemsetD8(row.block, 1, (size_t)1 << 40));
    SHOW(cuMemsetD2D8(row.block, PITCH, 1, WIDTH, 0));
    SHOW(cuMemsetD2D8(row.block, PITCH, 1, 0, 100));
    SHOW(cuStreamWriteValue32(NULL, row.block + 996, 1, 0));
    SHOW(cuStreamWriteValue32(NULL, row.block + 1004, 1, 0));
    SHOW(cuStreamWriteValue64(NULL, row.block + 992, 1, 0));
    SHOW(cuStreamWriteValue64(NULL, row.block + 1008, 1, 0));
    MUST(cuMemFree(row.block));
    SHOW(cuMemcpyHtoD(row.block, host, 0));
    SHOW(cuMemsetD8(row.block, 1, 0));
    SHOW(cuStreamWriteValue32(NULL, row.block, 1, 0));
    row_free_neighbours(row);
}

typedef void access_function(const char *place, CUdeviceptr at);

/* Tries SPAN bytes at the end of a block that has no padding, and then 8 bytes on. */
static void probe_end(access_function *access)
{
    enum { SIZE = 4096 };
    other = allocate(SIZE);
    stream = new_stream();
    struct row row = row_allocate(SIZE);
    MUST(cuMemsetD32(row.after, 7, SIZE / 4));
    MUST(cuCtxSynchronize());
    access("up to the end", row.block + SIZE - SPAN);
    access("8 bytes over", row.block + SIZE - SPAN + 8);
    VERIFY(holds_only(row.after, SIZE, 7));
    row_free(row);
    MUST(cuStreamDestroy(stream));
    MUST(cuMemFree(other));
}

static void *look_up(const char *name, int version)
{
    void *function = NULL;
    if (cuGetProcAddress(name, &function, version, 0, NULL) != CUDA_SUCCESS || !function)
        skip("the driver is too old for this call");
    return function;
}

static CUresult (*first_batch)(CUdeviceptr *, CUdeviceptr *, size_t *, size_t, CUmemcpyAttributes *,
                               size_t *, size_t, size_t *, CUstream);

static void access_by_first_batch(const char *place, CUdeviceptr at)
{
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    CUdeviceptr targets[] = {other + SPAN, at}, sources[] = {other, other};
    size_t sizes[] = {SPAN, SPAN}, start = 0, failed = 99;
    CUresult status =
        first_batch(targets, sources, sizes, 2, &attributes, &start, 1, &failed, stream);
    observe("%s: %d", place, status);
    if (status != CUDA_SUCCESS)
        observe("%s: the bad copy is number %zu", place, failed);
}

CASE(calls, bounds_of_cuda_12_batch, ANY_FREE)
{
    first_batch = look_up("cuMemcpyBatchAsync", 12080);
    if (first_batch)
        probe_end(access_by_first_batch);
}

static __typeof__(cuMemcpy3DBatchAsync) *batch_3d;

static void access_by_3d_batch(const char *place, CUdeviceptr at)
{
    CUmemcpy3DOperand spaced = {
        CU_MEMCPY_OPERAND_TYPE_POINTER,
        .op.ptr = {.ptr = at, .rowLength = PITCH_3D, .layerHeight = ROWS_3D}};
    CUmemcpy3DOperand packed = {CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr = {.ptr = other}};
    CUDA_MEMCPY3D_BATCH_OP in = {
        packed, spaced, {WIDTH, 2, 2}, CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 0};
    CUDA_MEMCPY3D_BATCH_OP out = {spaced, packed, in.extent, in.srcAccessOrder, 0};
    TRY(batch_3d(1, &in, 0, stream));
    TRY(batch_3d(1, &out, 0, stream));
}

CASE(calls, bounds_of_3d_batch, ANY_FREE)
{
    batch_3d = look_up("cuMemcpy3DBatchAsync", 13000);
    if (batch_3d)
        probe_end(access_by_3d_batch);
}

static CUresult write_in_batch(CUstreamBatchMemOpType type, CUdeviceptr at)
{
    CUstreamBatchMemOpParams operation = {.writeValue = {.operation = type, .address = at}};
    return cuStreamBatchMemOp(NULL, 1, &operation, 0);
}

CASE(calls, bounds_of_batched_writes, ANY_FREE)
{
    struct row row = row_allocate(1000);
    SHOW(write_in_batch(CU_STREAM_MEM_OP_WRITE_VALUE_32, row.block + 996));
    SHOW(write_in_batch(CU_STREAM_MEM_OP_WRITE_VALUE_32, row.block + 1004));
    SHOW(write_in_batch(CU_STREAM_MEM_OP_WRITE_VALUE_64, row.block + 992));
    SHOW(write_in_batch(CU_STREAM_MEM_OP_WRITE_VALUE_64, row.block + 1008));
    MUST(cuMemFree(row.block));
    SHOW(write_in_batch(CU_STREAM_MEM_OP_WRITE_VALUE_32, row.block));
    row_free_neighbours(row);
}

/* The graph is never launched. */
static void access_by_nodes(const char *place, CUdeviceptr at)
{
    CUgraph graph;
    CUgraphNode node;
    CUDA_MEMSET_NODE_PARAMS fill = {at, PITCH, 1, 4, WIDTH / 4, 2};
    CUgraphNodeParams copy = {.type = CU_GRAPH_NODE_TYPE_MEMCPY};
    copy.memcpy.copyCtx = primary;
    copy.memcpy.copyParams = *BOX(at, WRITE);
    MUST(cuGraphCreate(&graph, 0));
    TRY(cuGraphAddMemcpyNode(&node, graph, NULL, 0, BOX(at, WRITE), primary));
    TRY(cuGraphAddMemcpyNode(&node, graph, NULL, 0, BOX(at, READ), primary));
    TRY(cuGraphAddNode(&node, graph, NULL, NULL, 0, &copy));
    TRY(cuGraphAddMemsetNode(&node, graph, NULL, 0, &fill, primary));
    MUST(cuGraphDestroy(graph));
}

CASE(calls, bounds_of_graph_nodes, ANY_FREE)
{
    probe_end(access_by_nodes);
}
