// Patterns of allocation and free.
#include "workloads.h"

#include <cmath>
#include <random>

namespace
{

__global__ void spin(char *block, unsigned long long microseconds)
{
    unsigned long long start, time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    while (time - start < microseconds * 1000);
    if (block)
        *block = 1;
}

struct Block {
    void *address = nullptr;
    size_t bytes = 0;
};

// One thread's view of an allocator.
struct Client {
    explicit Client(Allocator &source) : allocator(source), stream(source.streams)
    {
    }

    Block allocate(size_t bytes)
    {
        return {allocator.allocate(bytes, stream), bytes};
    }

    void free(Block block)
    {
        if (block.address)
            allocator.deallocate(block.address, block.bytes, stream);
    }

    void observed_pair(size_t bytes)
    {
        const Block block = allocate(bytes);
        allocator.observe();
        free(block);
    }

    Allocator &allocator;
    Stream stream;
};

template <typename Pattern> Result run(const Request &request, size_t footprint, Pattern pattern)
{
    const auto allocator = make_allocator(request.allocator, footprint);
    Client client(*allocator);
    const Samples samples = pattern(client);
    return {samples, allocator->peak_reserved()};
}

Samples sample_pairs(Client &client, size_t bytes)
{
    client.observed_pair(bytes);
    return sample_rounds([&] { client.free(client.allocate(bytes)); });
}

struct Replacement {
    size_t slot, bytes;
};

// Drawn beforehand, and the same for every contender. Sizes are log-uniform from 256 B.
std::vector<Replacement> plan_churn(size_t slots, int most_bits)
{
    std::mt19937 random(1);
    std::uniform_real_distribution<double> exponent(8, most_bits);
    std::vector<Replacement> plan(1 << 17);
    for (Replacement &step : plan)
        step = {random() % slots, static_cast<size_t>(std::exp2(exponent(random)))};
    return plan;
}

} // namespace

Result fixed_size(const Request &request)
{
    return run(request, request.amount,
               [&](Client &client) { return sample_pairs(client, request.amount); });
}

// The driver packs small blocks, and is much faster while one of them keeps their page alive.
Result fixed_size_with_neighbour(const Request &request)
{
    return run(request, 2 * request.amount, [&](Client &client) {
        const Block neighbour = client.allocate(request.amount);
        const Samples samples = sample_pairs(client, request.amount);
        client.free(neighbour);
        return samples;
    });
}

static Result churn_up_to(const Request &request, int most_bits, size_t mean_bytes)
{
    return run(request, request.amount * mean_bytes + 4 * MiB, [&](Client &client) {
        const std::vector<Replacement> plan = plan_churn(request.amount, most_bits);
        std::vector<Block> live(request.amount);
        size_t step = 0;
        const auto next = [&] { return plan[step++ % plan.size()]; };
        const auto replace = [&] {
            const Replacement replacement = next();
            client.free(live[replacement.slot]);
            live[replacement.slot] = client.allocate(replacement.bytes);
        };
        for (Block &block : live)
            block = client.allocate(next().bytes);
        // A pool that has only been filled has no holes yet.
        for (size_t i = 0; i < live.size() + 200; i++) {
            replace();
            if (i % (live.size() / 100 + 1) == 0)
                client.allocator.observe();
        }
        const Samples samples = sample_rounds(replace);
        for (Block block : live)
            client.free(block);
        return samples;
    });
}

Result churn(const Request &request)
{
    return churn_up_to(request, 22, 432000);
}

Result small_churn(const Request &request)
{
    return churn_up_to(request, 16, 12000);
}

// Eight buffers grow by half in turn, as vectors do: the new block comes before the old one goes.
Result growing_buffers(const Request &request)
{
    constexpr size_t count = 8;
    return run(request, (count + 1) * request.amount, [&](Client &client) {
        const auto grow_all = [&](bool observed) {
            Block buffers[count];
            size_t pairs = 0;
            for (size_t bytes = 4096; bytes <= request.amount; bytes += bytes / 2) {
                for (Block &buffer : buffers) {
                    const Block larger = client.allocate(bytes);
                    if (observed)
                        client.allocator.observe();
                    client.free(buffer);
                    buffer = larger;
                    pairs++;
                }
            }
            for (Block buffer : buffers)
                client.free(buffer);
            return pairs;
        };
        const size_t pairs = grow_all(true);
        Samples samples = sample_rounds([&] { grow_all(false); });
        for (double &sample : samples)
            sample /= pairs;
        return samples;
    });
}

Result many_threads(const Request &request)
{
    const size_t bytes = 4 * MiB;
    const auto allocator = make_allocator(request.allocator, request.amount * bytes);
    const auto body = [&](const Loop &loop) {
        CHECK(cudaSetDevice(0));
        Client client(*allocator);
        Block block = client.allocate(bytes);
        loop([&] {
            client.free(block);
            block = client.allocate(bytes);
        });
        client.free(block);
    };
    const Samples samples = sample_threads(request.amount, body, [&] { allocator->observe(); });
    return {samples, allocator->peak_reserved()};
}

// Allocate, run a kernel of 20 us on the block, free. A sample includes the kernel.
Result kernel_on_block(const Request &request)
{
    return run(request, request.amount, [&](Client &client) {
        const auto round = [&] {
            const Block block = client.allocate(request.amount);
            spin<<<1, 1, 0, client.stream>>>(static_cast<char *>(block.address), 20);
            client.free(block);
        };
        const Samples samples = sample_rounds(round, [] { CHECK(cudaDeviceSynchronize()); });
        client.observed_pair(request.amount);
        return samples;
    });
}

// The host's time for a pair while an unrelated kernel of 500 us runs.
Result kernel_on_other_stream(const Request &request)
{
    return run(request, request.amount, [&](Client &client) {
        const Stream other(Allocator::Streams::created);
        const Samples samples = sample_batches([&](size_t rounds) {
            double seconds = 0;
            for (size_t i = 0; i < rounds; i++) {
                spin<<<1, 1, 0, other>>>(nullptr, 500);
                const double start = now();
                client.free(client.allocate(request.amount));
                seconds += now() - start;
                CHECK(cudaDeviceSynchronize());
            }
            return seconds;
        });
        client.observed_pair(request.amount);
        return samples;
    });
}

// Whether free blocks the host while a kernel of 10 ms uses the block.
Result waits_on_free(const Request &request)
{
    const auto allocator = make_allocator(request.allocator, request.amount);
    Client client(*allocator);
    bool waited = false;
    for (unsigned microseconds : {0, 10000}) { // the first pass loads the kernel
        const Block block = client.allocate(request.amount);
        spin<<<1, 1, 0, client.stream>>>(static_cast<char *>(block.address), microseconds);
        const double start = now();
        client.free(block);
        waited = now() - start > 0.005;
        CHECK(cudaDeviceSynchronize());
    }
    return {{}, 0, {{"waits", waited}}};
}
