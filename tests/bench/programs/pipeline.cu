// A whole Thrust program: generate records, filter, sort and group them, in batches of changing
// size. Its buffers and Thrust's temporaries come from the contender; with "malloc" these are the
// calls that Thrust makes by default.
#include "library.h"
#include "workloads.h"

#include <thrust/copy.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/system/cuda/execution_policy.h>
#include <thrust/tabulate.h>

#include <random>

namespace
{

struct Source {
    using value_type = char;

    char *allocate(size_t bytes)
    {
        void *block = allocator.allocate(bytes, stream);
        if (observed)
            allocator.observe();
        return static_cast<char *>(block);
    }

    void deallocate(char *block, size_t bytes)
    {
        allocator.deallocate(block, bytes, stream);
    }

    Allocator &allocator;
    cudaStream_t stream;
    bool observed;
};

class Column
{
  public:
    Column(Source &source, size_t count)
        : begin(reinterpret_cast<unsigned *>(source.allocate(count * sizeof *begin))),
          end(begin + count), source_(source)
    {
    }

    Column(const Column &) = delete;

    ~Column()
    {
        source_.deallocate(reinterpret_cast<char *>(begin), (end - begin) * sizeof *begin);
    }

    unsigned *const begin, *const end;

  private:
    Source &source_;
};

struct KeyOf {
    __device__ unsigned operator()(unsigned index) const
    {
        return index * 2654435761u >> 14;
    }
};

struct Wanted {
    __device__ bool operator()(unsigned key) const
    {
        return key % 3 != 0;
    }
};

unsigned process_batch(Source &source, size_t records)
{
    const auto policy = thrust::cuda::par(source).on(source.stream);
    const Column keys(source, records), kept(source, records);
    thrust::tabulate(policy, keys.begin, keys.end, KeyOf());
    unsigned *const kept_end = thrust::copy_if(policy, keys.begin, keys.end, kept.begin, Wanted());
    thrust::sort(policy, kept.begin, kept_end);
    const Column groups(source, kept_end - kept.begin), counts(source, kept_end - kept.begin);
    const auto ends =
        thrust::reduce_by_key(policy, kept.begin, kept_end, keys.begin, groups.begin, counts.begin);
    thrust::inclusive_scan(policy, counts.begin, ends.second, counts.begin);
    return thrust::reduce(policy, counts.begin, ends.second, 0u);
}

cudapool_stats pool_stats()
{
    cudapool_stats stats = {};
    if (library_is_loaded())
        CHECK(cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats));
    return stats;
}

} // namespace

Result thrust_pipeline(const Request &request)
{
    constexpr int batches = 16;
    const auto allocator = make_allocator(request.allocator, 6 * request.amount * sizeof(unsigned));
    const Stream stream(allocator->streams);
    Source source{*allocator, stream, false};
    std::mt19937 random(1);
    unsigned checksum = 0;
    // Every pass covers the same range of sizes, so samples compare, but the exact sizes vary.
    const auto pass = [&] {
        const double start = now();
        for (int batch = 0; batch < batches; batch++) {
            const size_t records = request.amount * (batch * 7 % batches + 1) / batches;
            checksum = checksum * 31 + process_batch(source, records - random() % (records / 20));
        }
        return (now() - start) / batches;
    };
    pass(); // loads the kernels, whose memory is not the allocator's
    source.observed = true;
    pass();
    source.observed = false;

    const cudapool_stats warm = pool_stats();
    Result result;
    while (result.samples.size() < sample_count)
        result.samples.push_back(pass());
    const cudapool_stats last = pool_stats();
    result.reserved = allocator->peak_reserved();
    result.extras["checksum"] = checksum;
    if (const double requests = last.allocations - warm.allocations)
        result.extras["reuse"] = (last.pool_hits - warm.pool_hits) / requests;
    return result;
}
