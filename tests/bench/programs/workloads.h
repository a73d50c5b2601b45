// What the worker can be asked to measure.
#ifndef TESTS_BENCH_WORKLOADS_H
#define TESTS_BENCH_WORKLOADS_H

#include "allocators.h"
#include "check.h"
#include "timing.h"

#include <map>

struct Request {
    std::string allocator;
    size_t amount; // bytes, blocks or threads, as noted below
};

struct Result {
    Samples samples;
    size_t reserved = 0;
    std::map<std::string, double> extras = {};
};

// patterns.cu: a sample is one allocation and one free.
Result fixed_size(const Request &bytes);
Result fixed_size_with_neighbour(const Request &bytes);
Result churn(const Request &live_blocks);
Result small_churn(const Request &live_blocks);
Result growing_buffers(const Request &largest_bytes);
Result many_threads(const Request &threads);
Result kernel_on_block(const Request &bytes);
Result kernel_on_other_stream(const Request &bytes);
Result waits_on_free(const Request &bytes);

// streams.cu: a sample is one request of all workers together, one round, or one allocation.
Result server(const Request &workers);
Result async_then_synchronize(const Request &bytes);
Result many_streams(const Request &streams);

// bystanders.cu: a sample is one round, or one copy.
Result mixed_with_async(const Request &bytes);
Result copy_beside_threads(const Request &threads);

// pipeline.cu and sorts.cu
Result thrust_pipeline(const Request &most_records);
Result thrust_sorts(const Request &threads);

// in_kernel.cu: a sample is one kernel. The allocator is "arena" or "malloc".
Result in_kernel_uniform(const Request &threads);
Result in_kernel_mixed(const Request &threads);

// no_allocation.cu: a sample is one call.
Result idle_synchronize(const Request &);
Result launches(const Request &);
Result hook_cost(const Request &copy_bytes); // 0 for launches; a sample is a ratio
Result device_copies(const Request &bytes);
Result uploads(const Request &bytes);

#endif
