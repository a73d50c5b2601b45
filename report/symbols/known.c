#include "report/symbols/known.h"

#include "report/io/strings.h"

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

static bool may_name_owner(const char *function)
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

/* Where this library is loaded; the linker defines it. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static const char *module_name(const struct module *module)
{
    return module ? file_name(module->path) : NULL;
}

const char *frame_library(const struct frame *frame)
{
    return module_name(frame->module);
}

static bool is_cuda_module(const struct module *module)
{
    static const char *const names[] = {"libcudart.", "libcudart-", "libcuda.", NULL};
    return module &&
           (module->bias == (uintptr_t)__ehdr_start || starts_with_any(module_name(module), names));
}

/* Leaving these unnamed also saves reading the C library's large debug file. */
static bool is_system_module(const struct module *module)
{
    static const char *const names[] = {"libc.so",     "libc-2.",     "ld-linux", "ld-2.",
                                        "libpthread.", "libpthread-", "libasan.", "libtsan.",
                                        "libstdc++.",  NULL};
    return starts_with_any(module_name(module), names);
}

bool module_is_hidden(const struct module *module)
{
    return is_cuda_module(module) || is_system_module(module);
}

bool module_is_interpreter(const struct module *module)
{
    static const char *const names[] = {"python", "libpython", NULL};
    return starts_with_any(module_name(module), names);
}

/* The static runtime is part of the program, so only its names give it away. */
static bool is_runtime_frame(const struct frame *frame)
{
    static const char *const internal[] = {"libcudart_static_", "__cudart", "cudart::", NULL};
    static const char *const calls[] = {"cudaMalloc",
                                        "cudaMallocPitch",
                                        "cudaMalloc3D",
                                        "cudaMalloc3DArray",
                                        "cudaMallocArray",
                                        "cudaMallocHost",
                                        "cudaMallocAsync",
                                        "cudaMallocMipmappedArray",
                                        "cudaMallocManaged",
                                        "cudaFree",
                                        "cudaFreeHost",
                                        "cudaFreeArray",
                                        "cudaFreeAsync",
                                        "cudaHostAlloc",
                                        "cudaHostRegister",
                                        "cudaFreeMipmappedArray",
                                        "cudaHostUnregister",
                                        "cudaMallocFromPoolAsync",
                                        "cudaGLRegisterBufferObject",
                                        "cudaGLUnregisterBufferObject",
                                        "cudaGraphicsGLRegisterBuffer",
                                        "cudaGraphicsGLRegisterImage",
                                        "cudaGraphicsUnregisterResource"};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (starts_with(frame->short_name, calls[i])) {
            const char *rest = frame->short_name + strlen(calls[i]);
            if (!*rest || !strcmp(rest, "_ptsz"))
                return true;
        }
    return starts_with_any(frame->short_name, internal);
}

static bool is_library_frame(const struct frame *frame)
{
    static const char *const namespaces[] = {
        "thrust::",   "cub::", "cuda::", "std::",   "__gnu_cxx::", "rmm::",
        "cudapool::", "c10::", "at::",   "torch::", NULL};
    static const char *const folders[] = {"/include/thrust/",
                                          "/include/cub/",
                                          "/include/cuda/",
                                          "/cccl/",
                                          "/include/c++/",
                                          "/include/rmm/",
                                          "cudapool_thrust.hpp",
                                          "cudapool_arena.cuh",
                                          "/site-packages/",
                                          "/dist-packages/",
                                          "/lib/python3",
                                          "/lib64/python3",
                                          "<frozen ",
                                          "/libffi.",
                                          "/libtorch",
                                          "/libc10",
                                          NULL};
    return starts_with_any(frame->short_name, namespaces) || contains_any(frame->file, folders) ||
           (frame->module && contains_any(frame->module->path, folders)) ||
           owner_of_library(frame_library(frame));
}

struct frame *frame_judge(struct frame *frame)
{
    if (frame && !frame->is_judged) {
        frame->is_judged = true;
        frame->folded = is_library_frame(frame);
        frame->is_runtime = is_runtime_frame(frame);
        frame->names_no_owner = !may_name_owner(frame->short_name);
    }
    return frame;
}

static bool passes_through(const struct frame *const *frames, unsigned count, const char *function)
{
    for (unsigned depth = 0; depth < count; depth++)
        if (!frames[depth]->names_no_owner && contains(frames[depth]->short_name, function))
            return true;
    return false;
}

const char *owner_of_stack(const struct frame *const *frames, unsigned count, enum kind kind,
                           bool pytorch_caches)
{
    if (!count || kind == KIND_GL || passes_through(frames, count, uncached))
        return NULL;
    const char *library = frame_library(frames[0]), *owner = owner_of_library(library);
    if (owner)
        return owner;
    /* Pinned memory stays cached even when PyTorch's device cache is off. */
    if (starts_with(library, "libtorch") || (pytorch_caches && starts_with(library, "libc10")))
        return "PyTorch";
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (passes_through(frames, count, functions[i].mark))
            return functions[i].name;
    return NULL;
}
