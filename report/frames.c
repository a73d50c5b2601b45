#include "report/frames.h"

#include "report/arena.h"
#include "report/owners.h"
#include "report/strings.h"

enum { MOST_FRAMES = 512 };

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

static bool is_interpreter(const struct module *module)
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

struct builder {
    unsigned count;
    const struct frame *frames[MOST_FRAMES];
};

static struct frame *judged(struct frame *frame)
{
    if (frame && !frame->is_judged) {
        frame->is_judged = true;
        frame->folded = is_library_frame(frame);
        frame->is_runtime = is_runtime_frame(frame);
        frame->names_no_owner = !owner_is_named_by(frame->short_name);
    }
    return frame;
}

static void add(struct builder *builder, const struct frame *frame)
{
    if (builder->count < MOST_FRAMES)
        builder->frames[builder->count++] = frame;
}

static void add_native(struct builder *builder, const struct stack *stack, unsigned depth)
{
    bool in_runtime = true;
    unsigned calls = 0;
    bool is_hidden = false;
    for (unsigned i = 0; i < stack->native_depth && calls < depth; i++) {
        struct module *module = stack->modules[i];
        if (!i || module != stack->modules[i - 1]) {
            if (stack->python_depth && is_interpreter(module))
                return;
            is_hidden = is_cuda_module(module) || is_system_module(module);
        }
        if (is_hidden)
            continue;
        struct frame *frame = symbols_resolve(module, stack->addresses[i]);
        if (frame && same_text(frame->function, "_start"))
            return;
        for (; frame; frame = frame->outer) {
            if (judged(frame)->is_runtime) {
                /* Whatever this call reached belongs to the runtime too. */
                if (in_runtime)
                    builder->count = calls = 0;
                continue;
            }
            add(builder, frame);
            calls += !frame->outer;
            in_runtime &= builder->count < 8 && !same_text(frame->function, "main");
        }
    }
}

static void add_python(struct builder *builder, const struct stack *stack)
{
    for (unsigned i = 0; i < stack->python_depth; i++) {
        struct frame *frame = judged(symbols_python_frame(&stack->python[i]));
        if (!frame)
            return;
        add(builder, frame);
    }
}

struct chain chain_of(const struct stack *stack, unsigned depth)
{
    struct builder builder;
    builder.count = 0;
    if (stack) {
        add_native(&builder, stack, depth);
        add_python(&builder, stack);
    }
    const struct frame **frames = arena_take(builder.count * sizeof *frames);
    if (!frames)
        return (struct chain){0};
    return (struct chain){builder.count,
                          memcpy(frames, builder.frames, builder.count * sizeof *frames)};
}

static bool frame_equal(const struct frame *one, const struct frame *other)
{
    if (one->line != other->line || !same_text(frame_library(one), frame_library(other)))
        return false;
    if (!one->line)
        return one->offset == other->offset && same_text(one->function, other->function);
    return same_text(one->file, other->file) && same_text(one->function, other->function);
}

bool chain_equal(const struct chain *one, const struct chain *other)
{
    if (one->count != other->count)
        return false;
    for (unsigned i = 0; i < one->count; i++)
        if (one->frames[i] != other->frames[i] && !frame_equal(one->frames[i], other->frames[i]))
            return false;
    return true;
}

unsigned chain_hash(const struct chain *chain)
{
    uint64_t mixed = 0;
    for (unsigned i = 0; i < chain->count; i++) {
        const struct frame *frame = chain->frames[i];
        mixed = mixed * 1000003 + (frame->line ? (uint64_t)frame->line : frame->offset);
    }
    return hash_word(mixed);
}

unsigned chain_lead(const struct chain *chain)
{
    static const char *const plumbing[] = {"lloc", "empty", "Storage", "resize", "c10::", NULL};
    for (unsigned i = 0; i < chain->count; i++)
        if (!chain->frames[i]->folded)
            return i;
    /* PyTorch's backward pass runs on a thread with none of the user's code. */
    for (unsigned i = 0; i < chain->count; i++)
        if (starts_with(chain->frames[i]->short_name, "torch::autograd::generated::"))
            return i;
    for (unsigned i = 0; i < chain->count; i++)
        if (chain->frames[i]->short_name && !contains_any(chain->frames[i]->short_name, plumbing))
            return i;
    return 0;
}
