// Writes a block on a stream and checks what it holds afterwards.
#ifndef TESTS_GPU_FILL_CUH
#define TESTS_GPU_FILL_CUH

#include "scenario.h"

#include <vector>

static __global__ void fill_words(int *words, size_t count, int value)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = value;
}

inline void fill(void *block, size_t bytes, int value, cudaStream_t stream)
{
    fill_words<<<64, 256, 0, stream>>>(static_cast<int *>(block), bytes / sizeof(int), value);
    CHECK(cudaGetLastError());
}

inline bool holds(const void *block, size_t bytes, int value)
{
    std::vector<int> host(bytes / sizeof(int));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(host.data(), block, bytes, cudaMemcpyDeviceToHost));
    return host == std::vector<int>(host.size(), value);
}

// Non-blocking, so that the default stream orders nothing by accident. Also loads the kernel.
inline cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    fill(nullptr, 0, 0, stream);
    CHECK(cudaStreamSynchronize(stream));
    return stream;
}

#endif
