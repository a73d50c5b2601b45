// Holds a stream until the host lets it go, so that a test of ordering does not depend on timing.
// Launch every other kernel once beforehand: loading a kernel can wait for the running ones.
#ifndef TESTS_GPU_GATE_CUH
#define TESTS_GPU_GATE_CUH

#include "scenario.h"

#include <unistd.h>

// Gives up after some ten seconds, so a call that wrongly blocks fails a check and cannot hang.
static __global__ void wait_until_set(const volatile int *flag)
{
    const long long start = clock64();
    while (!*flag && clock64() - start < 20000000000LL) {
    }
}

class Gate
{
  public:
    explicit Gate(cudaStream_t stream)
    {
        CHECK(cudaHostAlloc(&flag_, sizeof *flag_, cudaHostAllocMapped));
        *flag_ = 0;
        wait_until_set<<<1, 1, 0, stream>>>(flag_);
        CHECK(cudaGetLastError());
    }

    // The pause gives work that is not ordered behind the gate the time to overtake it.
    void open_and_drain()
    {
        usleep(100 * 1000);
        *static_cast<volatile int *>(flag_) = 1;
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaFreeHost(flag_));
    }

  private:
    int *flag_;
};

#endif
