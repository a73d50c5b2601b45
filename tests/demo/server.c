/* A server for the manual's tasks, on the simulated driver. Its cache of answers only grows, and
 * each free waits for a neighbouring thread's kernel. Its argument is a command to run at the end.
 */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)
enum { REQUESTS = 100 };

static CUcontext context;
static CUfunction kernel;
static atomic_bool is_over;

static void check(CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    (void)fprintf(stderr, "CUDA error %d\n", result);
    exit(1);
}

static void compute(CUstream stream, CUdeviceptr words, uint64_t ns)
{
    uint64_t count = 1, gate = 0;
    uint32_t value = 1;
    void *arguments[] = {&words, &count, &value, &ns, &gate};
    check(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    check(cuStreamSynchronize(stream));
}

static void *reindex(void *index)
{
    CUstream stream;
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    while (!is_over)
        compute(stream, *(CUdeviceptr *)index, 10000000);
    check(cuStreamDestroy(stream));
    return NULL;
}

static void serve(CUstream stream, CUdeviceptr *answer)
{
    CUdeviceptr scratch;
    check(cuMemAlloc(answer, 2 * MIB));
    check(cuMemAlloc(&scratch, 4 * MIB));
    compute(stream, scratch, 500000);
    check(cuMemFree(scratch));
}

int main(int argc, char **argv)
{
    CUmodule module;
    CUstream stream;
    CUdeviceptr index, answers[REQUESTS];
    pthread_t thread;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, "the simulator's kernels"));
    check(cuModuleGetFunction(&kernel, module, "slow_fill"));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuMemAlloc(&index, 32 * MIB));
    if (pthread_create(&thread, NULL, reindex, &index))
        return 1;
    for (int i = 0; i < REQUESTS; i++)
        serve(stream, &answers[i]);
    is_over = true;
    pthread_join(thread, NULL);
    int failed = argc > 1 && system(argv[1]);
    for (int i = 0; i < REQUESTS; i++)
        check(cuMemFree(answers[i]));
    check(cuMemFree(index));
    return failed;
}
