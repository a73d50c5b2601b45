// Reads lines of "WORKLOAD ALLOCATOR AMOUNT" and answers each with a line of JSON. It stays alive
// between measurements because starting CUDA takes longer than most of them.
#include "library.h"
#include "workloads.h"

#include <cstdio>
#include <iostream>

static const std::map<std::string, Result (*)(const Request &)> workloads = {
    {"fixed_size", fixed_size},
    {"fixed_size_with_neighbour", fixed_size_with_neighbour},
    {"churn", churn},
    {"small_churn", small_churn},
    {"server", server},
    {"async_then_synchronize", async_then_synchronize},
    {"many_streams", many_streams},
    {"growing_buffers", growing_buffers},
    {"many_threads", many_threads},
    {"kernel_on_block", kernel_on_block},
    {"kernel_on_other_stream", kernel_on_other_stream},
    {"waits_on_free", waits_on_free},
    {"mixed_with_async", mixed_with_async},
    {"copy_beside_threads", copy_beside_threads},
    {"thrust_pipeline", thrust_pipeline},
    {"thrust_sorts", thrust_sorts},
    {"in_kernel_uniform", in_kernel_uniform},
    {"in_kernel_mixed", in_kernel_mixed},
    {"idle_synchronize", idle_synchronize},
    {"launches", launches},
    {"hook_cost", hook_cost},
    {"device_copies", device_copies},
    {"uploads", uploads},
};

#ifdef WITH_RMM
constexpr int with_rmm = 1;
#else
constexpr int with_rmm = 0;
#endif

static void print(const Result &result)
{
    printf("{\"reserved\": %zu", result.reserved);
    for (const auto &[name, value] : result.extras)
        printf(", \"%s\": %.17g", name.c_str(), value);
    printf(", \"samples\": [");
    for (size_t i = 0; i < result.samples.size(); i++)
        printf("%s%.6g", i ? ", " : "", result.samples[i]);
    printf("]}\n");
}

int main()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        CHECK(cudaFree(nullptr));
        printf("{\"library\": %d, \"rmm\": %d}\n", library_is_loaded(), with_rmm);
        std::string name;
        Request request;
        while (std::cin >> name >> request.allocator >> request.amount) {
            const auto workload = workloads.find(name);
            if (workload == workloads.end())
                throw std::runtime_error("no workload " + name);
            const Result result = workload->second(request);
            CHECK(cudaDeviceSynchronize());
            CHECK(cudaGetLastError());
            print(result);
        }
    } catch (const std::exception &error) {
        // Blocks may be left over, so the next measurement needs a new process.
        fprintf(stderr, "worker: %s\n", error.what());
        return 1;
    }
    return 0;
}
