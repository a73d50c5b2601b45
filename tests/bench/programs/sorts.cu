// Thrust sorts on a stream for each thread, under each contender's own execution policy.
#include "library.h"
#include "workloads.h"
#ifdef WITH_RMM
#include "rmm_allocators.h"
#include <rmm/exec_policy.hpp>
#endif

#include <cudapool_thrust.hpp>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

namespace
{

constexpr size_t key_count = 100000;

struct Scramble {
    __device__ unsigned operator()(unsigned index) const
    {
        return index * 2654435761u;
    }
};

template <typename PolicyFor>
Result sample_sorts(Allocator &allocator, int threads, PolicyFor policy_for)
{
    const size_t bytes = key_count * sizeof(unsigned);
    const bool per_thread = allocator.streams == Allocator::Streams::per_thread;
    const auto body = [&](const Loop &loop) {
        CHECK(cudaSetDevice(0));
        const Stream stream(per_thread ? allocator.streams : Allocator::Streams::created);
        auto *const keys = static_cast<unsigned *>(allocator.allocate(bytes, stream));
        const auto round = [&] {
            thrust::tabulate(thrust::cuda::par_nosync.on(stream), keys, keys + key_count,
                             Scramble());
            thrust::sort(policy_for(stream), keys, keys + key_count);
        };
        round(); // loads the kernels
        loop(round);
        allocator.deallocate(keys, bytes, stream);
    };
    const Samples samples = sample_threads(threads, body, [] {});
    return {samples, allocator.peak_reserved()};
}

} // namespace

Result thrust_sorts(const Request &request)
{
    const auto allocator = make_allocator(request.allocator, request.amount * 4 * MiB);
    const auto sample = [&](auto policy_for) {
        return sample_sorts(*allocator, request.amount, policy_for);
    };
#ifdef WITH_RMM
    if (auto *pool = dynamic_cast<RmmPool *>(allocator.get())) {
        const rmm::device_async_resource_ref resource(pool->resource);
        return sample(
            [&](cudaStream_t on) { return rmm::exec_policy(cuda::stream_ref(on), resource); });
    }
#endif
    if (request.allocator == "stream_api")
        return sample([](cudaStream_t on) { return cudapool::par(on); });
    if (request.allocator == "malloc")
        return sample([](cudaStream_t on) { return thrust::cuda::par.on(on); });
    throw std::runtime_error(request.allocator + " has no Thrust policy");
}
