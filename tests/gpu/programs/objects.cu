// Each scenario leaks one kind of object, and prints by how much the driver's figure for it grew.
#include "scenario.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

static const char PTX[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                          ".visible .global .align 4 .b8 table[4194304];\n"
                          ".visible .entry touch() { .reg .b64 a; .reg .b32 v; mov.u64 a, table;"
                          " mov.b32 v, 1; st.global.b32 [a], v; ret; }";

static float *data;
static cudaStream_t stream;

__global__ void idle()
{
}

__global__ void use_heap(void **kept)
{
    *kept = malloc(8);
}

static long long process_bytes()
{
    // Not every toolkit has nvml.h.
    struct {
        unsigned pid;
        long long bytes;
        unsigned instances[2];
    } processes[128];
    unsigned count = 128;
    char bus[32];
    void *device, *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml)
        skip("there is no NVML");
    auto call = [nvml](const char *name, void *a = nullptr, void *b = nullptr, void *c = nullptr) {
        return reinterpret_cast<int (*)(void *, void *, void *)>(dlsym(nvml, name))(a, b, c);
    };
    CHECK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    CHECK(call("nvmlInit_v2"));
    CHECK(call("nvmlDeviceGetHandleByPciBusId_v2", bus, &device));
    CHECK(call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, processes));
    for (unsigned i = 0; i < count; i++)
        if (processes[i].pid == unsigned(getpid()))
            return processes[i].bytes;
    skip("NVML does not list this process by its pid");
}

static void work()
{
    idle<<<1, 1, 0, stream>>>();
    CHECK(cudaStreamSynchronize(stream));
}

template <typename Round> static void repeat(int count, Round round)
{
    CHECK(cudaMalloc(&data, 32 * MiB));
    CHECK(cudaStreamCreate(&stream));
    work();
    long long before = process_bytes();
    for (int i = 0; i < count; i++) {
        round();
        work();
    }
    printf("grew %lld\n", process_bytes() - before);
    CHECK(cudaFree(data));
}

static void streams()
{
    repeat(500, [] {
        cudaStream_t made;
        CHECK(cudaStreamCreate(&made)); // @streams
    });
}

static void events()
{
    repeat(500, [] {
        cudaEvent_t event;
        CHECK(cudaEventCreate(&event)); // @events
    });
}

static void modules()
{
    repeat(40, [] {
        CUmodule module;
        CHECK(cuModuleLoadData(&module, PTX)); // @modules
    });
}

static void libraries()
{
    repeat(40, [] {
        CUlibrary library;
        CUkernel kernel;
        CHECK(cuLibraryLoadData(&library, PTX, {}, {}, 0, {}, {}, 0)); // @libraries
        CHECK(cuLibraryGetKernel(&kernel, library, "touch"));
        CHECK(cuLaunchKernel(CUfunction(kernel), 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
    });
}

template <typename Work> static cudaGraph_t capture(Work enqueue)
{
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    enqueue();
    CHECK(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static void graphs()
{
    repeat(1000, [] {
        cudaGraph_t graph = capture([] {
            for (int i = 0; i < 50; i++)
                idle<<<1, 1, 0, stream>>>();
        });
        cudaGraphExec_t executable;
        CHECK(cudaGraphInstantiate(&executable, graph)); // @graphs
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaGraphDestroy(graph));
    });
}

static void run_once(cudaGraph_t graph)
{
    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
}

static void captured()
{
    repeat(8, [] {
        run_once(capture([] {
            void *block;
            CHECK(cudaMallocAsync(&block, 64 * MiB, stream)); // @captured
        }));
    });
}

static void nodes()
{
    repeat(8, [] {
        cudaGraph_t graph;
        cudaGraphNode_t node;
        cudaMemAllocNodeParams block = {};
        block.poolProps.allocType = cudaMemAllocationTypePinned;
        block.poolProps.location.type = cudaMemLocationTypeDevice;
        block.bytesize = 64 * MiB;
        CHECK(cudaGraphCreate(&graph, 0));
        CHECK(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &block)); // @nodes
        run_once(graph);
    });
}

static void pools()
{
    repeat(8, [] {
        cudaMemPoolProps properties = {};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        cudaMemPool_t pool;
        uint64_t all = UINT64_MAX;
        void *block;
        CHECK(cudaMemPoolCreate(&pool, &properties)); // @pools
        CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
        CHECK(cudaMallocFromPoolAsync(&block, 64 * MiB, pool, stream));
        CHECK(cudaFreeAsync(block, stream));
    });
}

static void textures()
{
    repeat(500, [] {
        cudaResourceDesc resource = {};
        resource.resType = cudaResourceTypeLinear;
        resource.res.linear = {data, cudaCreateChannelDesc<float>(), 4096};
        cudaTextureDesc sampling = {};
        cudaTextureObject_t texture;
        CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)); // @textures
    });
}

static void descriptors()
{
    repeat(8, [] {
        CUmemAllocationProp properties = {};
        properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        auto type = properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        CUmemGenericAllocationHandle handle;
        int descriptor;
        CHECK(cuMemCreate(&handle, 64 * MiB, &properties, 0));
        CHECK(cuMemExportToShareableHandle(&descriptor, handle, type, 0)); // @descriptors
        CHECK(cuMemRelease(handle));
    });
}

// The child exports each block, and frees it once this process has opened it.
static void imports()
{
    static int handles[2], answers[2];
    CHECK(pipe(handles) || pipe(answers));
    if (!fork()) {
        for (int i = 0; i < 8; i++) {
            cudaIpcMemHandle_t handle;
            CHECK(cudaMalloc(&data, 64 * MiB));
            CHECK(cudaIpcGetMemHandle(&handle, data));
            REQUIRE(write(handles[1], &handle, sizeof handle) > 0 &&
                    read(answers[0], &handle, 1) > 0);
            CHECK(cudaFree(data));
        }
        _exit(0);
    }
    repeat(8, [] {
        static int opened;
        cudaIpcMemHandle_t handle;
        void *block;
        REQUIRE(read(handles[0], &handle, sizeof handle) > 0);
        CHECK(cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess)); // @imports
        REQUIRE(write(answers[1], "", 1) > 0);
        if (++opened == 8)
            wait(nullptr);
    });
}

static void multiply(cublasHandle_t handle)
{
    const float one = 1;
    CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 64, 64, 64, &one, data, 64, data, 64, &one,
                      data + 4096, 64));
}

static void handles()
{
    repeat(20, [] {
        cublasHandle_t handle;
        CHECK(cublasCreate(&handle)); // @handles
        multiply(handle);
    });
}

static void plans()
{
    repeat(20, [] {
        cufftHandle plan;
        auto *signal = reinterpret_cast<cufftComplex *>(data);
        CHECK(cufftPlan1d(&plan, 1 << 22, CUFFT_C2C, 1)); // @plans
        CHECK(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
    });
}

static void limits()
{
    repeat(1, [] {
        CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));           // @stacks
        CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 * MiB)); // @heap
        use_heap<<<1, 1>>>(reinterpret_cast<void **>(data));
    });
}

static void growth()
{
    std::vector<void *> cache;
    repeat(150, [&] {
        cache.emplace_back();
        CHECK(cudaMalloc(&cache.back(), 2 * MiB)); // @growth
    });
    for (void *block : cache)
        CHECK(cudaFree(block));
}

// Makes a set for each of eight queues, uses them once, and destroys nothing.
static void tidy()
{
    cublasHandle_t blas[8];
    cufftHandle plan[8];
    cudaStream_t queues[8];
    cudaEvent_t done[8];
    CHECK(cudaMalloc(&data, 32 * MiB));
    for (int i = 0; i < 8; i++) {
        CHECK(cudaStreamCreate(&queues[i]));
        CHECK(cudaEventCreate(&done[i]));
        CHECK(cublasCreate(&blas[i]));
        CHECK(cufftPlan1d(&plan[i], 1 << 22, CUFFT_C2C, 1));
    }
    for (int i = 0; i < 8; i++) {
        auto *signal = reinterpret_cast<cufftComplex *>(data);
        multiply(blas[i]);
        CHECK(cufftExecC2C(plan[i], signal, signal, CUFFT_FORWARD));
    }
    CHECK(cudaFree(data));
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"streams", streams},
                         {"events", events},
                         {"modules", modules},
                         {"libraries", libraries},
                         {"graphs", graphs},
                         {"captured", captured},
                         {"nodes", nodes},
                         {"pools", pools},
                         {"textures", textures},
                         {"descriptors", descriptors},
                         {"imports", imports},
                         {"handles", handles},
                         {"plans", plans},
                         {"limits", limits},
                         {"growth", growth},
                         {"tidy", tidy}});
}
