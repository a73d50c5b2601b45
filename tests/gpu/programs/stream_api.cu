// cudapool_malloc_async and cudapool_free_async.
#include "fill.cuh"
#include "gate.cuh"

#include <cudapool.h>

#include <thread>

// The tests set a limit that holds one such block, so a second request has to reuse the first.
constexpr size_t large = 64 * MiB;

static void *allocate(size_t bytes, cudaStream_t stream, size_t alignment = 0)
{
    void *block;
    CHECK(cudapool_malloc_async(&block, bytes, alignment, stream));
    return block;
}

static uint64_t driver_allocations()
{
    cudapool_stats stats;
    CHECK(cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats));
    return stats.driver_allocations;
}

// Frees a block that work held behind a gate has yet to write.
static Gate free_under_pending_write(cudaStream_t stream)
{
    void *block = allocate(large, stream);
    Gate gate(stream);
    fill(block, large, 1, stream);
    CHECK(cudapool_free_async(block, stream));
    REQUIRE(cudaStreamQuery(stream) == cudaErrorNotReady);
    return gate;
}

static void require_ordered_reuse(Gate gate, cudaStream_t stream)
{
    const uint64_t before = driver_allocations();
    void *block = allocate(large, stream);
    fill(block, large, 2, stream);
    REQUIRE(driver_allocations() == before);
    REQUIRE(cudaStreamQuery(stream) == cudaErrorNotReady);
    gate.open_and_drain();
    REQUIRE(holds(block, large, 2));
    CHECK(cudapool_free_async(block, stream));
}

static void same_stream()
{
    cudaStream_t stream = new_stream();
    require_ordered_reuse(free_under_pending_write(stream), stream);
}

static void other_stream()
{
    cudaStream_t first = new_stream(), second = new_stream();
    require_ordered_reuse(free_under_pending_write(first), second);
}

// The new stream is likely to get the handle of the destroyed one.
static void destroyed_stream()
{
    cudaStream_t stream = new_stream();
    Gate gate = free_under_pending_write(stream);
    CHECK(cudaStreamDestroy(stream));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    require_ordered_reuse(gate, stream);
}

// cudaMalloc promises memory that every stream may use at once.
static void plain_malloc_after_free()
{
    cudaStream_t first = new_stream(), second = new_stream();
    Gate gate = free_under_pending_write(first);
    void *block;
    std::thread opener([&] { gate.open_and_drain(); });
    CHECK(cudaMalloc(&block, large));
    fill(block, large, 2, second);
    opener.join();
    REQUIRE(holds(block, large, 2));
    CHECK(cudaFree(block));
}

static void alignment()
{
    cudaStream_t stream = new_stream();
    std::vector<void *> blocks;
    for (size_t boundary = 1; boundary <= 2 * MiB; boundary *= 2) {
        blocks.push_back(allocate(1000, stream, boundary));
        const uintptr_t address = reinterpret_cast<uintptr_t>(blocks.back());
        REQUIRE(address % boundary == 0 && address % 512 == 0);
        fill(blocks.back(), 1000, blocks.size(), stream);
    }
    for (size_t i = 0; i < blocks.size(); i++) {
        REQUIRE(holds(blocks[i], 1000, i + 1));
        CHECK(cudapool_free_async(blocks[i], stream));
    }
    void *refused;
    REQUIRE(cudapool_malloc_async(&refused, 1000, 768, stream) == CUDAPOOL_ERROR_INVALID_VALUE);
    REQUIRE(cudapool_malloc_async(&refused, 1000, 4 * MiB, stream) == CUDAPOOL_ERROR_INVALID_VALUE);
    REQUIRE(allocate(0, stream) == nullptr);
}

// Each neighbour takes the start of a page, which is aligned by luck.
static void aligned_blocks_and_cudas_frees()
{
    cudaStream_t stream = new_stream();
    for (bool on_stream : {false, true}) {
        void *neighbour = allocate(1000, stream), *block = allocate(1000, stream, 65536);
        fill(neighbour, 1000, 6, stream);
        fill(block, 1000, 7, stream);
        REQUIRE(holds(block, 1000, 7));
        CHECK(on_stream ? cudaFreeAsync(block, stream) : cudaFree(block));
        REQUIRE(holds(neighbour, 1000, 6));
        CHECK(cudaFree(neighbour));
    }
}

static void aligned_blocks_of_a_graph()
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    void *neighbour = allocate(1000, stream), *kept = allocate(1000, stream, 65536);
    void *scratch = allocate(1000, stream, 65536);
    REQUIRE(reinterpret_cast<uintptr_t>(kept) % 65536 == 0);
    fill(scratch, 1000, 8, stream);
    CHECK(cudaMemcpyAsync(kept, scratch, 1000, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaFreeAsync(scratch, stream));
    CHECK(cudaFreeAsync(neighbour, stream));
    CHECK(cudaStreamEndCapture(stream, &graph));

    cudaGraphExec_t runnable;
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    for (int launch = 0; launch < 3; launch++) {
        CHECK(cudaGraphLaunch(runnable, stream));
        REQUIRE(holds(kept, 1000, 8));
        CHECK(launch % 2 ? cudaFree(kept) : cudapool_free_async(kept, stream));
    }
    CHECK(cudaGraphExecDestroy(runnable));
    CHECK(cudaGraphDestroy(graph));
}

static void first_cuda_call()
{
    void *block = allocate(MiB, nullptr);
    fill(block, MiB, 3, nullptr);
    REQUIRE(holds(block, MiB, 3));
    CHECK(cudapool_free_async(block, nullptr));
}

static void capture()
{
    cudaStream_t stream = new_stream();
    void *result = allocate(MiB, stream);
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    void *scratch = allocate(MiB, stream);
    fill(scratch, MiB, 4, stream);
    CHECK(cudaMemcpyAsync(result, scratch, MiB, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudapool_free_async(scratch, stream));
    REQUIRE(cudapool_free_async(result, stream) == CUDAPOOL_ERROR_CAPTURE_UNSUPPORTED);
    CHECK(cudaStreamEndCapture(stream, &graph));

    cudaGraphExec_t runnable;
    CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    void *bystander = allocate(MiB, stream);
    for (int launch = 0; launch < 2; launch++) {
        fill(result, MiB, 0, stream);
        fill(bystander, MiB, 5, stream);
        CHECK(cudaGraphLaunch(runnable, stream));
        REQUIRE(holds(result, MiB, 4) && holds(bystander, MiB, 5));
    }
    CHECK(cudaGraphExecDestroy(runnable));
    CHECK(cudaGraphDestroy(graph));
    CHECK(cudapool_free_async(bystander, stream));
    CHECK(cudapool_free_async(result, stream));
}

static void leak()
{
    void *forgotten;
    CHECK(cudapool_malloc_async(&forgotten, 90001, 0, new_stream())); // @forgotten
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"same_stream", same_stream},
                         {"other_stream", other_stream},
                         {"destroyed_stream", destroyed_stream},
                         {"plain_malloc_after_free", plain_malloc_after_free},
                         {"alignment", alignment},
                         {"aligned_blocks_and_cudas_frees", aligned_blocks_and_cudas_frees},
                         {"aligned_blocks_of_a_graph", aligned_blocks_of_a_graph},
                         {"first_cuda_call", first_cuda_call},
                         {"capture", capture},
                         {"leak", leak}});
}
