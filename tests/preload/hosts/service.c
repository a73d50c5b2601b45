/* A process that does as it is told. Each line of its input is a word and perhaps a value, and gets
 * a number for an answer. Blocks are numbered from 0 in the order asked for. */
#include "../programs/device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_BLOCKS = 4096 };

static struct memory blocks[MOST_BLOCKS];
static size_t block_count;
static CUfunction slow_fill;
static CUstream stream;
static uint32_t *gate;
static CUdeviceptr filled;

static NOINLINE long long take(enum memory_kind kind, const char *size)
{
    CHECK(block_count < MOST_BLOCKS);
    blocks[block_count] = (struct memory){kind, number_in(size), 0};
    return memory_allocate(&blocks[block_count++]);
}

static long long do_start(const char *unused)
{
    (void)unused;
    return try_gpu(0);
}

static long long do_device(const char *size)
{
    return take(DEVICE, size);
}

static long long do_pinned(const char *size)
{
    return take(PINNED, size);
}

static long long do_async(const char *size)
{
    return take(ASYNC, size);
}

static long long do_free(const char *index)
{
    return memory_free(&blocks[number_in(index)]);
}

static long long do_synchronize(const char *unused)
{
    (void)unused;
    return cuCtxSynchronize();
}

static NOINLINE long long handle_requests(const char *count)
{
    for (size_t i = 0; i < number_in(count); i++) {
        MUST(cuMemFree(allocate(4 * MIB)));
        allocate(2 * MIB); /* keeps growing */
    }
    return 0;
}

/* These two ask the simulator, and so are no call of the program's. The real driver lacks them. */
#pragma weak cudasim_process_bytes
#pragma weak cudasim_calls

static long long do_held(const char *unused)
{
    (void)unused;
    return (long long)cudasim_process_bytes(0);
}

static long long do_calls(const char *name)
{
    return (long long)cudasim_calls(name);
}

/* "free" or "total", as each interface tells it. */
static long long do_info(const char *which)
{
    size_t free_bytes, total;
    MUST(cuMemGetInfo(&free_bytes, &total));
    return (long long)(*which == 'f' ? free_bytes : total);
}

static long long do_total(const char *unused)
{
    (void)unused;
    size_t total;
    MUST(cuInit(0));
    MUST(cuDeviceTotalMem(&total, 0));
    return (long long)total;
}

static long long ask_nvml(const char *query, int index)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *gpu;
    unsigned long long memory[5];
    CHECK(nvml);
    MUST(((int (*)(const char *, void **))dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2"))(
        "0000:00:00.0", &gpu));
    MUST(((int (*)(void *, void *))dlsym(nvml, query))(gpu, memory));
    return (long long)memory[index];
}

static long long do_nvml(const char *which)
{
    long long first = ask_nvml("nvmlDeviceGetMemoryInfo", *which == 'f');
    EQUAL(ask_nvml("nvmlDeviceGetMemoryInfo_v2", *which == 'f' ? 3 : 1), first);
    return first;
}

static long long do_finds(const char *name)
{
    return dlsym(RTLD_DEFAULT, name) != NULL;
}

/* Gets ready for the four below. */
static long long do_prepare(const char *unused)
{
    (void)unused;
    CUmodule module;
    MUST(cuModuleLoadData(&module, "image"));
    MUST(cuModuleGetFunction(&slow_fill, module, "slow_fill"));
    MUST(cuMemAllocManaged(&filled, 2 * sizeof *gate, CU_MEM_ATTACH_GLOBAL));
    gate = (uint32_t *)filled + 1;
    return cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
}

static CUresult launch(uint64_t ns)
{
    uint64_t count = 1;
    uint32_t value = 1;
    void *parameters[] = {&filled, &count, &value, &ns, &gate};
    return cuLaunchKernel(slow_fill, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL);
}

/* 1 starts a kernel that runs until 0. */
static long long do_kernel(const char *value)
{
    __atomic_store_n(gate, !number_in(value), __ATOMIC_SEQ_CST);
    return number_in(value) ? launch(UINT64_MAX / 4) : CUDA_SUCCESS;
}

/* Works without a pause until it holds at most so much. */
static long long do_work_until(const char *bytes)
{
    __atomic_store_n(gate, 0, __ATOMIC_SEQ_CST);
    while (cudasim_process_bytes(0) > number_in(bytes)) {
        MUST(launch(1000000));
        MUST(cuStreamSynchronize(stream));
        MUST(cuMemFree(allocate(KIB)));
    }
    return 0;
}

/* The same, with some 20 ms of work queued all the time. */
static long long do_run_ahead_until(const char *bytes)
{
    CUevent events[4];
    __atomic_store_n(gate, 0, __ATOMIC_SEQ_CST);
    for (size_t i = 0; i < COUNT(events); i++)
        MUST(cuEventCreate(&events[i], 0));
    for (size_t i = 0; cudasim_process_bytes(0) > number_in(bytes); i = (i + 1) % COUNT(events)) {
        MUST(cuEventSynchronize(events[i]));
        MUST(launch(5000000));
        MUST(cuEventRecord(events[i], stream));
    }
    return 0;
}

static long long do_capture(const char *value)
{
    CUgraph graph;
    return number_in(value) ? cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)
                            : cuStreamEndCapture(stream, &graph);
}

/* As a daemon does; the numbers then go to files of its own. */
static long long do_close_all(const char *unused)
{
    (void)unused;
    for (int descriptor = 3; descriptor < 64; descriptor++)
        close(descriptor);
    for (int i = 0; i < 8; i++)
        CHECK(tmpfile());
    return 0;
}

/* Allocates and frees 64 MiB through a function of a library's. */
static long long do_through(const char *path_and_name)
{
    char *path = strdup(path_and_name), *name = strrchr(path, ':');
    *name++ = '\0';
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    CUdeviceptr block = ((CUdeviceptr(*)(size_t))dlsym(library, name))(64 * MIB);
    free(path);
    return cuMemFree(block);
}

/* Takes and gives up blocks for ever. */
static long long do_race(const char *seed)
{
    uint64_t random = number_in(seed);
    CUdeviceptr held[4] = {0};
    show("race", 0);
    for (;;) {
        CUdeviceptr *block = &held[next_random(&random) % COUNT(held)];
        if (*block)
            MUST(cuMemFree(*block));
        *block = 0;
        CUresult result = cuMemAlloc(block, 2 * MIB * (1 + next_random(&random) % 32));
        CHECK(result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY);
    }
}

static const struct {
    const char *word;
    long long (*run)(const char *value);
} commands[] = {
    {"start", do_start},
    {"device", do_device},
    {"pinned", do_pinned},
    {"async", do_async},
    {"free", do_free},
    {"synchronize", do_synchronize},
    {"requests", handle_requests},
    {"held", do_held},
    {"calls", do_calls},
    {"info", do_info},
    {"total", do_total},
    {"nvml", do_nvml},
    {"finds", do_finds},
    {"prepare", do_prepare},
    {"kernel", do_kernel},
    {"work_until", do_work_until},
    {"capture", do_capture},
    {"close_all", do_close_all},
    {"through", do_through},
    {"race", do_race},
    {"run_ahead_until", do_run_ahead_until},
};

SCENARIO(serve)
{
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *value = line, *word = strsep(&value, " \n");
        value[strcspn(value, "\n")] = '\0';
        size_t i = 0;
        while (i < COUNT(commands) && strcmp(word, commands[i].word) != 0)
            i++;
        CHECK(i < COUNT(commands));
        show(word, commands[i].run(value));
    }
}
