// cuBLAS and cuFFT, each of which carries its own copy of the runtime.
#include "scenario.h"

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cufft.h>

#include <cmath>
#include <vector>

static void multiply_rounds(cublasHandle_t handle)
{
    const int side = 256;
    const float one = 1, zero = 0;
    for (int round = 1; round <= 5; round++) {
        std::vector<float> host(side * side, round);
        const size_t bytes = host.size() * sizeof(float);
        float *factor, *product;
        CHECK(cudaMalloc(&factor, bytes));
        CHECK(cudaMalloc(&product, bytes));
        CHECK(cudaMemcpy(factor, host.data(), bytes, cudaMemcpyHostToDevice));
        CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, factor, side,
                          factor, side, &zero, product, side));
        CHECK(cudaMemcpy(host.data(), product, bytes, cudaMemcpyDeviceToHost));
        CHECK(cudaFree(factor));
        CHECK(cudaFree(product));
        REQUIRE(host == std::vector<float>(side * side, side * round * round));
        printf("round %d: %g\n", round, host.back());
    }
}

static void cublas()
{
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle));
    multiply_rounds(handle);
    CHECK(cublasDestroy(handle));
}

static void cublas_with_leak()
{
    cublas();
    void *forgotten;
    CHECK(cudaMalloc(&forgotten, 800011)); // @block
}

static void cublas_without_destroy()
{
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle)); // @handle
    multiply_rounds(handle);
}

static void cufft()
{
    const int length = 1 << 18; // long enough for the plan to need a work area
    for (int round = 1; round <= 3; round++) {
        std::vector<cufftComplex> host(length, {static_cast<float>(round), 0});
        const size_t bytes = length * sizeof(cufftComplex);
        cufftComplex *signal;
        cufftHandle plan;
        CHECK(cudaMalloc(&signal, bytes));
        CHECK(cudaMemcpy(signal, host.data(), bytes, cudaMemcpyHostToDevice));
        CHECK(cufftPlan1d(&plan, length, CUFFT_C2C, 1));
        CHECK(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
        CHECK(cudaMemcpy(host.data(), signal, bytes, cudaMemcpyDeviceToHost));
        CHECK(cufftDestroy(plan));
        CHECK(cudaFree(signal));
        REQUIRE(std::fabs(host[0].x / length - round) < 1e-3);
        printf("round %d: %a %a\n", round, host[0].x, host[1].x);
    }
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"cublas", cublas},
                         {"cublas_with_leak", cublas_with_leak},
                         {"cublas_without_destroy", cublas_without_destroy},
                         {"cufft", cufft}});
}
