// Shares the GPU with a plugin that is loaded with RTLD_DEEPBIND, as Taichi and Julia load theirs.
#include "scenario.h"

#include <cuda_runtime.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

template <typename... Arguments> static int call_plugin(const char *name, Arguments... arguments)
{
    void *plugin = dlopen("$ORIGIN/deep_plugin.so", RTLD_NOW | RTLD_DEEPBIND);
    REQUIRE(plugin);
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(plugin, name))(arguments...);
}

static void *filled_block(int value)
{
    void *block;
    CHECK(cudaMalloc(&block, 4 * MiB));
    CHECK(cudaMemset(block, value, 4 * MiB));
    CHECK(cudaDeviceSynchronize());
    return block;
}

static void leak()
{
    void *block;
    CHECK(call_plugin("plugin_allocate", &block, 8 * MiB));
    printf("%d\n", call_plugin("plugin_allocate", &block, 256 * MiB));
}

static void reset()
{
    void *other;
    CHECK(cudaFree(filled_block(1)));
    CHECK(call_plugin("plugin_reset"));
    CHECK(call_plugin("plugin_allocate", &other, 4 * MiB));
    CHECK(cudaSetDevice(0));
    void *block = filled_block(2);
    REQUIRE(block != other);
    CHECK(cudaFree(block));
    CHECK(cudaFree(other));
}

static void capture()
{
    cudaStream_t stream;
    cudaGraph_t graph;
    void *block = filled_block(1);
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(call_plugin("plugin_begin_capture", stream));
    CHECK(cudaFree(block));
    CHECK(cudaStreamEndCapture(stream, &graph));
}

[[noreturn]] static void exit_with_first_byte(int pipe_end)
{
    cudaIpcMemHandle_t handle;
    void *block;
    char byte;
    REQUIRE(read(pipe_end, &handle, sizeof handle) == sizeof handle);
    CHECK(cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess));
    CHECK(cudaMemcpy(&byte, block, 1, cudaMemcpyDeviceToHost));
    _exit(byte);
}

static void share()
{
    int ends[2], status;
    CHECK(pipe(ends));
    if (!fork())
        exit_with_first_byte(ends[0]);
    void *first = filled_block(11), *second = filled_block(22);
    cudaIpcMemHandle_t handle;
    CHECK(call_plugin("plugin_export", &handle, second));
    REQUIRE(write(ends[1], &handle, sizeof handle) == sizeof handle);
    REQUIRE(wait(&status) > 0 && WEXITSTATUS(status) == 22);
    CHECK(cudaFree(first));
    CHECK(cudaFree(second));
}

int main(int argc, char **argv)
{
    return run_scenario(argc, argv,
                        {{"leak", leak}, {"reset", reset}, {"capture", capture}, {"share", share}});
}
