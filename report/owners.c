#include "report/owners.h"

#include "report/strings.h"

struct owner {
    const char *mark, *name;
};

static const struct owner libraries[] = {
    {"libcublas", "cuBLAS"},     {"libcudnn", "cuDNN"},       {"libcufft", "cuFFT"},
    {"libcurand", "cuRAND"},     {"libcusolver", "cuSOLVER"}, {"libcusparse", "cuSPARSE"},
    {"libcutensor", "cuTENSOR"}, {"libcufile", "cuFile"},     {"libcudss", "cuDSS"},
    {"libnccl", "NCCL"},         {"libnvshmem", "NVSHMEM"},   {"libnvjpeg", "nvJPEG"},
    {"libnvinfer", "TensorRT"},  {"xla_cuda_plugin", "XLA"},  {"libtensorflow", "TensorFlow"},
};

/* Caches, and statically linked libraries, by a function on the way to the allocation. */
static const struct owner functions[] = {
    {"CachingDeviceAllocator", "CUB"},
    {"pool_memory_resource", "RMM"},
    {"arena_memory_resource", "RMM"},
    {"SingleDeviceMemoryPool", "CuPy"},
    {"4cupy_4cuda_13pinned_memory", "CuPy"}, /* it holds staging buffers even with its pool off */
    {"at::cuda::getCurrentCUDABlas", "PyTorch"},
    {"at::cuda::getCUDABlasLtWorkspace", "PyTorch"},
    {"at::cuda::getNewWorkspace", "PyTorch"},
    {"at::cuda::setWorkspaceForHandle", "PyTorch"},
    {"cublasCreate_v2", "cuBLAS"},
};

/* XLA's "platform" allocator gives each array an allocation of its own. */
static const char uncached[] = "StreamExecutorMemoryAllocator";

bool owner_is_named_by(const char *function)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (contains(function, functions[i].mark))
            return true;
    return contains(function, uncached);
}

const char *owner_of_library(const char *library)
{
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        if (starts_with(library, libraries[i].mark))
            return libraries[i].name;
    return NULL;
}

static bool passes_through(const struct chain *chain, const char *function)
{
    for (unsigned depth = 0; depth < chain->count; depth++)
        if (!chain->frames[depth]->names_no_owner &&
            contains(chain->frames[depth]->short_name, function))
            return true;
    return false;
}

const char *owner_of_chain(const struct chain *chain, enum kind kind, bool pytorch_caches)
{
    if (!chain->count || kind == KIND_GL || passes_through(chain, uncached))
        return NULL;
    const char *library = frame_library(chain->frames[0]), *owner = owner_of_library(library);
    if (owner)
        return owner;
    /* Pinned memory stays cached even when PyTorch's device cache is off. */
    if (starts_with(library, "libtorch") || (pytorch_caches && starts_with(library, "libc10")))
        return "PyTorch";
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (passes_through(chain, functions[i].mark))
            return functions[i].name;
    return NULL;
}
