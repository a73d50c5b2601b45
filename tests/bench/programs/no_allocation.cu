// Loops that never allocate, where the library can only cost.
#include "workloads.h"

#include <cuda.h>
#include <dlfcn.h>

namespace
{

__global__ void do_nothing()
{
}

void drain()
{
    CHECK(cudaDeviceSynchronize());
}

Samples sample_copies(const void *source, size_t bytes, cudaMemcpyKind kind)
{
    void *target;
    CHECK(cudaMalloc(&target, bytes));
    const Samples samples =
        sample_rounds([&] { CHECK(cudaMemcpyAsync(target, source, bytes, kind)); }, drain);
    CHECK(cudaFree(target));
    return samples;
}

using LookUp = void *(*)(void *, const char *);

// The driver calls behind one runtime launch or copy.
struct DriverCalls {
    explicit DriverCalls(LookUp look_up)
    {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        if (!driver || !look_up)
            throw std::runtime_error("the driver cannot be looked up");
        get_current = reinterpret_cast<decltype(get_current)>(look_up(driver, "cuCtxGetCurrent"));
        launch = reinterpret_cast<decltype(launch)>(look_up(driver, "cuLaunchKernel"));
        copy = reinterpret_cast<decltype(copy)>(look_up(driver, "cuMemcpyDtoDAsync_v2"));
    }

    decltype(&cuCtxGetCurrent) get_current;
    decltype(&cuLaunchKernel) launch;
    decltype(&cuMemcpyDtoDAsync) copy;
};

// Asking for a version gets past the library's dlsym.
LookUp glibc_dlsym()
{
    void *function = nullptr;
    for (const char *version : {"GLIBC_2.2.5", "GLIBC_2.17"})
        function = function ? function : dlvsym(RTLD_DEFAULT, "dlsym", version);
    return reinterpret_cast<LookUp>(function);
}

} // namespace

// The driver's call, not the runtime's slower one: it is the floor for a free that waits.
Result idle_synchronize(const Request &)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = driver ? dlsym(driver, "cuCtxSynchronize") : nullptr;
    if (!symbol)
        throw std::runtime_error(dlerror());
    return {sample_rounds([&] { CHECK(reinterpret_cast<int (*)()>(symbol)()); })};
}

Result launches(const Request &)
{
    return {sample_rounds([] { do_nothing<<<1, 1>>>(); }, drain)};
}

Result device_copies(const Request &request)
{
    void *source;
    CHECK(cudaMalloc(&source, request.amount));
    const Samples samples = sample_copies(source, request.amount, cudaMemcpyDeviceToDevice);
    CHECK(cudaFree(source));
    return {samples};
}

Result uploads(const Request &request)
{
    void *source;
    CHECK(cudaMallocHost(&source, request.amount));
    const Samples samples = sample_copies(source, request.amount, cudaMemcpyHostToDevice);
    CHECK(cudaFreeHost(source));
    return {samples};
}

// Two processes differ by more than the hooks cost, so one process alternates short bursts through
// the hooks and past them. A sample is the ratio of two neighbouring bursts.
Result hook_cost(const Request &request)
{
    const DriverCalls hooked(dlsym), direct(glibc_dlsym());
    if (hooked.launch == direct.launch || hooked.copy == direct.copy)
        throw std::runtime_error("both ways lead to the same functions");
    const size_t bytes = request.amount;
    cudaFunction_t kernel;
    void *source, *target;
    CHECK(cudaGetFuncBySymbol(&kernel, reinterpret_cast<const void *>(do_nothing)));
    CHECK(cudaMalloc(&source, bytes));
    CHECK(cudaMalloc(&target, bytes));
    const auto burst = [&](const DriverCalls &calls) {
        const double start = now();
        for (int i = 0; i < 100; i++) {
            CUcontext context;
            CHECK(calls.get_current(&context));
            CHECK(bytes ? calls.copy(CUdeviceptr(target), CUdeviceptr(source), bytes, nullptr)
                        : calls.launch(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
        }
        drain();
        return now() - start;
    };
    Samples ratios;
    for (int pair = 0; pair < 1000; pair++) {
        const double first = burst(pair % 2 ? hooked : direct);
        const double second = burst(pair % 2 ? direct : hooked);
        ratios.push_back(pair % 2 ? first / second : second / first);
    }
    CHECK(cudaFree(source));
    CHECK(cudaFree(target));
    return {ratios};
}
