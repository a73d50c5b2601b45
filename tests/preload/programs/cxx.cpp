// What only C++ brings: mangled names, library templates, and globals with destructors.
#include "scenario.h"
#include "tests/sim/runtime/cudart.h"

#include <memory>
#include <vector>

namespace thrust
{
template <typename T, typename Policy> NOINLINE T *temporary_buffer(size_t count)
{
    void *block;
    MUST(cudaMalloc(&block, count * sizeof(T)));
    return static_cast<T *>(block);
}
} // namespace thrust

namespace solver
{
template <typename T> struct Grid {
    NOINLINE void refine(size_t cells)
    {
        data = thrust::temporary_buffer<T, std::vector<std::vector<T>>>(cells); // refine
    }
    T *data;
};
} // namespace solver

SCENARIO(template_leak)
{
    solver::Grid<double>().refine(1000);
}

// Built before the runtime starts, and so destroyed after it has shut down.
static std::unique_ptr<void, cudaError_t (*)(void *)> global(nullptr, cudaFree);

SCENARIO(global_owner)
{
    void *block;
    MUST(cudaMalloc(&block, 5 * MIB));
    global.reset(block);
}

static void *exit_with_an_owner(void *)
{
    void *block;
    MUST(cudaMalloc(&block, KIB));
    decltype(global) owner(block, cudaFree);
    pthread_exit(nullptr);
}

// A second unwinder in the process must not take over the program's own.
SCENARIO(unwinding_still_works)
{
    run_threads(2, exit_with_an_owner);
    try {
        throw 7;
    } catch (int thrown) {
        show("caught", thrown);
    }
}
