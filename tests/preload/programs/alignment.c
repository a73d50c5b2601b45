/* The alignment of cudapool_malloc_async, above all where the driver serves the block. */
#include "stream_blocks.h"

#define SIZE 700
#define WIDE (64 * KIB)

/* The first argument may ask for a stream of a green context. */
static CUstream start(void)
{
    use_gpu(0);
    return argument_is(0, "green") ? new_green_stream(&(CUgreenCtx){0}) : new_stream();
}

static bool is_allocated(CUdeviceptr block, CUstream stream)
{
    unsigned long long id;
    MUST(cuStreamSynchronize(stream));
    return !cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, block);
}

/* The neighbour takes the start of the page, which is aligned by luck. */
struct pair {
    CUdeviceptr neighbour, aligned;
};

static struct pair take_pair(CUstream stream)
{
    struct pair pair = {.neighbour = take(SIZE, 0, stream)};
    pair.aligned = take(SIZE, WIDE, stream);
    EQUAL(pair.aligned, pair.neighbour + WIDE);
    return pair;
}

static void end_and_launch(CUstream stream)
{
    CUgraph graph;
    CUgraphExec runnable;
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    MUST(cuGraphLaunch(runnable, stream));
}

SCENARIO(alignments)
{
    CUdeviceptr blocks[22];
    CUstream stream = start();
    for (size_t shift = 0; shift < COUNT(blocks); shift++) {
        size_t alignment = (size_t)1 << shift;
        blocks[shift] = take(SIZE, alignment, stream);
        CHECK(blocks[shift] % alignment == 0 && blocks[shift] % 512 == 0);
        MUST(cuMemsetD8Async(blocks[shift], (unsigned char)shift, SIZE, stream));
    }
    MUST(cuStreamSynchronize(stream));
    for (size_t shift = 0; shift < COUNT(blocks); shift++) {
        EQUAL(((unsigned char *)blocks[shift])[SIZE - 1], shift);
        give(blocks[shift], stream);
    }
    EQUAL(take(0, 0, stream), 0);
    give(0, stream);
}

SCENARIO(aligned_block_and_cudas_frees)
{
    CUstream stream = start();
    for (int on_stream = 0; on_stream < 2; on_stream++) {
        struct pair pair = take_pair(stream);
        MUST(on_stream ? cuMemFreeAsync(pair.aligned, stream) : cuMemFree(pair.aligned));
        CHECK(!is_allocated(pair.aligned, stream) && is_allocated(pair.neighbour, stream));
        MUST(cuMemFree(pair.neighbour));
    }
}

SCENARIO(aligned_free_is_retried)
{
    CUstream stream = start();
    struct pair pair = take_pair(stream);
    cudasim_fail_next("cuMemFreeAsync", CUDA_ERROR_UNKNOWN);
    EQUAL(cudapool_free_async((void *)pair.aligned, stream), CUDA_ERROR_UNKNOWN);
    CHECK(is_allocated(pair.aligned, stream));
    give(pair.aligned, stream);
    CHECK(!is_allocated(pair.aligned, stream));
    give(pair.neighbour, stream);
}

SCENARIO(aligned_block_is_freed_twice)
{
    CUstream stream = start();
    struct pair pair = take_pair(stream);
    give(pair.aligned, stream);
    MUST(cuStreamSynchronize(stream));
    CUdeviceptr successor = take(SIZE, 0, stream);
    EQUAL(cudapool_free_async((void *)pair.aligned, stream), CUDAPOOL_ERROR_INVALID_VALUE);
    give(successor, stream);
    give(pair.neighbour, stream);
}

static void note_block(cudapool_event event, const cudapool_block *block, void *latest)
{
    (void)event;
    *(cudapool_block *)latest = *block;
}

SCENARIO(aligned_block_is_leaked)
{
    cudapool_block observed, found;
    CUstream stream = start();
    MUST(cudapool_add_observer(note_block, &observed));
    struct pair pair = take_pair(stream);
    MUST(cudapool_remove_observer(note_block, &observed));
    CHECK(observed.base == (void *)pair.aligned && observed.size == SIZE);
    MUST(cudapool_lookup((void *)(pair.aligned + SIZE - 1), &found));
    CHECK(found.base == (void *)pair.aligned && found.size == SIZE);
    EQUAL(cudapool_lookup((void *)(pair.aligned - 1), &found), CUDAPOOL_ERROR_NOT_FOUND);
    give(pair.neighbour, stream);
}

/* Shows how many blocks fit under the limit, twice. */
SCENARIO(padding_fills_the_limit)
{
    void *blocks[16];
    CUstream stream = start();
    for (int round = 0; round < 2; round++) {
        size_t count = 0;
        while (count < COUNT(blocks) && !cudapool_malloc_async(&blocks[count], 512, MIB, stream))
            count++;
        show("fitted", (long long)count);
        while (count)
            give((uintptr_t)blocks[--count], stream);
    }
}

SCENARIO(aligned_blocks_in_a_capture)
{
    CUstream stream = start();
    struct pair outside = take_pair(stream);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EQUAL(cudapool_free_async((void *)outside.aligned, stream), CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED);
    MUST(cuMemFreeAsync(take_pair(stream).aligned, stream));
    end_and_launch(stream);
    give(outside.aligned, stream);
    give(outside.neighbour, stream);
}

static struct pair take_pair_from_graph(CUstream stream)
{
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    struct pair pair = take_pair(stream);
    end_and_launch(stream);
    return pair;
}

static void note_address(unsigned long long address, void *latest)
{
    *(CUdeviceptr *)latest = address;
}

/* Each launch brings a graph's block back. The simulator does not model that, and refuses the
 * second free, but it shows what it was asked. */
SCENARIO(graph_block_is_freed_after_each_launch)
{
    CUdeviceptr first = 0, second = 0;
    struct pair pair = take_pair_from_graph(start());
    cudasim_set_free_callback(note_address, &first);
    MUST(cuMemFree(pair.aligned));
    cudasim_set_free_callback(note_address, &second);
    cuMemFree(pair.aligned);
    cudasim_set_free_callback(NULL, NULL);
    CHECK(first < pair.aligned && second == first);
}

SCENARIO(graph_block_has_a_successor)
{
    CUstream stream = start();
    struct pair pair = take_pair_from_graph(stream);
    give(pair.aligned, stream);
    MUST(cuStreamSynchronize(stream));
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr filler = take(WIDE - KIB, 0, stream);
    EQUAL(take(SIZE, 0, stream), pair.aligned);
    end_and_launch(stream);
    give(pair.aligned, stream);
    CHECK(!is_allocated(pair.aligned, stream) && is_allocated(filler, stream));
}
