#include "report/symbols/known.h"

#include "report/io/lines.h"
#include "report/io/strings.h"
#include "report/io/writer.h"
#include "report/symbols/pattern.h"

struct owner {
    const char *mark, *name;
};

/* The whole stem of a file name; a * stands for the rest of one. */
static const struct owner libraries[] = {
    {"libcublas", "cuBLAS"},
    {"libcublasLt", "cuBLAS"},
    {"libcudnn", "cuDNN"},
    {"libcudnn_adv*", "cuDNN"},
    {"libcudnn_cnn*", "cuDNN"},
    {"libcudnn_engines_*", "cuDNN"},
    {"libcudnn_graph", "cuDNN"},
    {"libcudnn_heuristic", "cuDNN"},
    {"libcudnn_ops*", "cuDNN"},
    {"libcufft", "cuFFT"},
    {"libcufftw", "cuFFT"},
    {"libcufftMp", "cuFFT"},
    {"libcurand", "cuRAND"},
    {"libcusolver", "cuSOLVER"},
    {"libcusolverMg", "cuSOLVER"},
    {"libcusolverMp", "cuSOLVER"},
    {"libcusparse", "cuSPARSE"},
    {"libcusparseLt", "cuSPARSE"},
    {"libcutensor", "cuTENSOR"},
    {"libcutensorMg", "cuTENSOR"},
    {"libcufile", "cuFile"},
    {"libcufile_rdma", "cuFile"},
    {"libcudss", "cuDSS"},
    {"libnccl", "NCCL"},
    {"libnvshmem", "NVSHMEM"},
    {"libnvshmem_host", "NVSHMEM"},
    {"libnvjpeg", "nvJPEG"},
    {"libnvjpeg2k", "nvJPEG"},
    {"libnvinfer", "TensorRT"},
    {"libnvinfer_plugin", "TensorRT"},
    {"libnvinfer_lean", "TensorRT"},
    {"xla_cuda_plugin", "XLA"},
    {"libtensorflow", "TensorFlow"},
    {"libtensorflow_cc", "TensorFlow"},
    {"libtensorflow_framework", "TensorFlow"},
};

static const char *const torch_libraries[] = {
    "libtorch",         "libtorch_cpu",      "libtorch_cuda",
    "libtorch_cuda_cu", "libtorch_cuda_cpp", "libtorch_cuda_linalg",
    "libtorch_python",  "libtorch_nvshmem",  NULL};
static const char *const c10_libraries[] = {"libc10", "libc10_cuda", NULL};

/* A wheel's copy of a library has a dash and a hash after the stem. */
static bool has_stem(const char *library, const char *stem)
{
    size_t length = strcspn(stem, "*");
    if (!library || strncmp(library, stem, length) != 0)
        return false;
    const char *rest = library + length;
    return stem[length] || *rest == '.' ||
           (*rest == '-' && strspn(rest + 1, "0123456789abcdef") >= 8);
}

static bool has_any_stem(const char *library, const char *const *stems)
{
    while (*stems && !has_stem(library, *stems))
        stems++;
    return *stems;
}

static bool is_torch(const char *library)
{
    return has_any_stem(library, torch_libraries) || has_any_stem(library, c10_libraries);
}

static const char cupy_pool[] = "SingleDeviceMemoryPool";

/* Caches, and statically linked libraries, by a function on the way to the allocation. */
static const struct owner functions[] = {
    {"CachingDeviceAllocator", "CUB"},
    {"pool_memory_resource", "RMM"},
    {"arena_memory_resource", "RMM"},
    {"fixed_size_memory_resource", "RMM"},
    {cupy_pool, "CuPy"},
    {"4cupy_4cuda_13pinned_memory", "CuPy"}, /* it holds staging buffers even with its pool off */
    {"at::cuda::getCurrentCUDABlas", "PyTorch"},
    {"at::cuda::getCUDABlasLtWorkspace", "PyTorch"},
    {"at::cuda::getNewWorkspace", "PyTorch"},
    {"at::cuda::setWorkspaceForHandle", "PyTorch"},
    {"get_dropout_state", "PyTorch"},
    {"at::CUDAGeneratorState", "PyTorch"},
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
        if (has_stem(library, libraries[i].mark))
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

bool module_is_pytorch_cache(const struct module *module, enum kind kind, bool pytorch_caches)
{
    return kind == KIND_PINNED ? is_torch(module_name(module))
                               : pytorch_caches && has_any_stem(module_name(module), c10_libraries);
}

bool module_is_cupy_memory(const struct module *module)
{
    return module && contains(module->path, "/cupy/cuda/memory.");
}

/* The static runtime is part of the program, so only its names give it away. */
static bool is_runtime_frame(const struct frame *frame)
{
    static const char *const internal[] = {"libcudart_static_", "__cudart", "cudart::", NULL};
    /* The calls that make or end what is counted. A program's own function may start with cuda. */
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
                                        "cudaGraphicsUnregisterResource",
                                        "cudaCreateTextureObject",
                                        "cudaCreateSurfaceObject",
                                        "cudaDeviceSetLimit",
                                        "cudaLaunchKernel",
                                        "cudaLaunchKernelExC",
                                        "cudaSetDevice"};
    static const char *const families[] = {"cudaStreamCreate",     "cudaStreamEndCapture",
                                           "cudaEventCreate",      "cudaGraphAdd",
                                           "cudaGraphC",           "cudaGraphInstantiate",
                                           "cudaGraphLaunch",      "cudaLibraryLoad",
                                           "cudaMemPool",          "cudaDeviceGetDefaultMemPool",
                                           "cudaDeviceGetMemPool", "cudaIpcOpen",
                                           "cudaImportExternal",   "__cudaLaunchKernel",
                                           "__device_stub__",      NULL};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (starts_with(frame->short_name, calls[i])) {
            const char *rest = frame->short_name + strlen(calls[i]);
            if (!*rest || !strcmp(rest, "_ptsz"))
                return true;
        }
    return starts_with_any(frame->short_name, internal) ||
           starts_with_any(frame->short_name, families);
}

enum runtime_role frame_role(const struct frame *frame)
{
    static const char *const frees[] = {"cudaFree", "cudaHostUnregister",
                                        "cudaGraphicsUnregisterResource",
                                        "cudaGLUnregisterBufferObject", NULL};
    enum runtime_role role = !frame || !frame->short_name ? ROLE_UNNAMED : ROLE_NAMED;
    for (; frame; frame = frame->outer)
        if (starts_with_any(frame->short_name, frees))
            role = ROLE_FREE;
        else if (contains(frame->short_name, cupy_pool))
            role = ROLE_POOL;
    return role;
}

/* torch.compile names what it writes by a c and a hash, wherever its cache is. */
static bool is_generated(const char *file)
{
    enum { NAME_LENGTH = 52 };
    const char *name = file ? file_name(file) : "";
    return *name == 'c' && strspn(name, "abcdefghijklmnopqrstuvwxyz234567") == NAME_LENGTH;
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
                                          "/python/cudapool/",
                                          "/share/cudapool/",
                                          "<eval_with_key>",
                                          NULL};
    return starts_with_any(frame->short_name, namespaces) || contains_any(frame->file, folders) ||
           (frame->module && contains_any(frame->module->path, folders)) ||
           owner_of_library(frame_library(frame)) || is_torch(frame_library(frame)) ||
           has_stem(frame_library(frame), "librmm") || is_generated(frame->file);
}

/* Allocators of other programming models, and Rust's own library. */
static bool is_known_wrapper(const struct frame *frame)
{
    static const char *const namespaces[] = {"Kokkos::",
                                             "mgpu::",
                                             "__tgt_",
                                             "llvm::omp::",
                                             "dh::",
                                             "xgboost::HostDeviceVector",
                                             "amrex::CArena",
                                             "amrex::DArena",
                                             "umpire::",
                                             "alpaka::",
                                             NULL};
    static const char *const places[] = {"/libomptarget", "/libgomp",          "/libkokkos",
                                         "/libaccdevice", "/libacchost",       "/libnvomp",
                                         "/rustc/",       "/.cargo/registry/", NULL};
    return starts_with_any(frame->short_name, namespaces) || contains_any(frame->file, places) ||
           (frame->module && contains_any(frame->module->path, places));
}

static const char *fold_patterns = "", *own_patterns = "";

void known_set_patterns(const char *fold, const char *own)
{
    fold_patterns = fold;
    own_patterns = own;
}

static bool matches_any(const char *patterns, const struct frame *frame)
{
    char pattern[LONGEST_LINE];
    for (size_t length; *patterns; patterns += length + !!patterns[length]) {
        length = strcspn(patterns, ",");
        struct writer writer = writer_for_string(pattern, sizeof pattern);
        put_bytes(&writer, patterns, length);
        const char *trimmed = trim_quoted(pattern);
        if (*trimmed && pattern_matches_frame(trimmed, frame))
            return true;
    }
    return false;
}

struct frame *frame_judge(struct frame *frame)
{
    if (frame && !frame->is_judged) {
        frame->is_judged = true;
        bool is_library = is_library_frame(frame);
        frame->is_own = matches_any(own_patterns, frame);
        frame->is_wrapper = !frame->is_own && !is_library &&
                            (is_known_wrapper(frame) || matches_any(fold_patterns, frame));
        frame->folded = frame->is_wrapper || (is_library && !frame->is_own);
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
    /* Every tensor comes from the cache, so only what asked for it counts. */
    const char *library = kind_is_tensor(kind) ? NULL : frame_library(frames[0]);
    const char *owner = owner_of_library(library);
    if (owner)
        return owner;
    /* Pinned memory stays cached even when PyTorch's device cache is off. */
    if (has_any_stem(library, torch_libraries) ||
        ((pytorch_caches || kind_is_object(kind)) && is_torch(library)))
        return "PyTorch";
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if ((!kind_is_tensor(kind) || same_text(functions[i].name, "PyTorch")) &&
            passes_through(frames, count, functions[i].mark))
            return functions[i].name;
    return NULL;
}

bool stack_makes_handle(const struct frame *const *frames, unsigned count)
{
    static const char *const verbs[] = {"Create", "Plan", "CommInit", NULL};
    bool makes_one = false;
    for (unsigned i = 0; i < count; i++) {
        const char *library = frame_library(frames[i]), *owner = owner_of_library(library);
        /* A framework keeps the handles and plans that it makes. */
        if (is_torch(library) || same_text(owner, "XLA") || same_text(owner, "TensorFlow") ||
            contains(frames[i]->file, "/cupy/"))
            return false;
        makes_one |= (owner || same_text(frames[i]->short_name, "cublasCreate_v2")) &&
                     contains_any(frames[i]->short_name, verbs);
    }
    return makes_one;
}

bool stack_is_in_package(const struct frame *const *frames, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (!frames[i]->module && frames[i]->file)
            return contains(frames[i]->file, "-packages/");
    return false;
}

bool frame_is_launcher(const struct frame *frame)
{
    const char *name = file_name(frame->file);
    return name - frame->file >= 5 && starts_with(name - 5, "/bin/") && !contains(name, ".py") &&
           same_text(frame->function, "<module>");
}

size_t frame_application(const struct frame *frame)
{
    static const char *const frameworks[] = {
        "torch/", "torchvision/", "torchaudio/", "triton/",       "cupy/",      "cupyx/",
        "numpy/", "numba/",       "numba_cuda/", "jax/",          "flax/",      "tensorflow/",
        "keras/", "cuda/",        "rmm/",        "transformers/", "diffusers/", "accelerate/",
        "timm/",  "peft/",        "einops/",     "safetensors/",  "cudapool/",  NULL};
    static const char folder[] = "-packages/";
    const char *name = strstr(frame->file, folder);
    if (!name || starts_with_any(name += strlen(folder), frameworks))
        return 0;
    return (size_t)(name - frame->file) + strcspn(name, "/") + 1;
}

unsigned module_resumes_at(struct module *const *modules, unsigned index, unsigned count)
{
    enum { LONGEST_GLUE = 6 };
    const struct module *inner = index ? modules[index - 1] : NULL;
    if (!module_is_cupy_memory(inner))
        return 0;
    for (unsigned i = index; i < count && i <= index + LONGEST_GLUE; i++)
        if (!module_is_interpreter(modules[i]))
            return modules[i] == inner ? i : 0;
    return 0;
}
