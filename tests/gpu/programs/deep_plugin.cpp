// A plugin with a static runtime of its own, for deep_host.cpp.
#include <cuda_runtime.h>

extern "C" int plugin_allocate(void **block, size_t bytes)
{
    return cudaMalloc(block, bytes);
}

extern "C" int plugin_reset()
{
    return cudaFree(nullptr) || cudaDeviceReset();
}

extern "C" int plugin_begin_capture(cudaStream_t stream)
{
    return cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
}

extern "C" int plugin_export(cudaIpcMemHandle_t *handle, void *block)
{
    return cudaIpcGetMemHandle(handle, block);
}
