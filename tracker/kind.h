/* The kinds of memory, and the spaces in which they add up to one peak. */
#pragma once

#include <stdbool.h>

/* SPACE_OBJECT is for what the driver makes besides blocks. Its sizes are estimates. */
enum space { SPACE_GPU, SPACE_MANAGED, SPACE_PINNED, SPACE_GL, SPACE_OBJECT, SPACE_COUNT };

/* Constant, name in JSON, noun in text, space. Blocks come first, in the order of cudapool_kind. */
#define KINDS(KIND)                                                \
    KIND(DEVICE, "device", "block", GPU)                           \
    KIND(MANAGED, "managed", "managed block", MANAGED)             \
    KIND(PINNED, "pinned", "pinned block", PINNED)                 \
    KIND(ASYNC, "async", "stream-ordered block", GPU)              \
    KIND(VMM, "vmm", "VMM block", GPU)                             \
    KIND(ARRAY, "array", "array", GPU)                             \
    KIND(GL, "gl", "GL registration", GL)                          \
    KIND(STREAM, "stream", "stream", OBJECT)                       \
    KIND(EVENT, "event", "event", OBJECT)                          \
    KIND(MODULE, "module", "module", OBJECT)                       \
    KIND(GRAPH, "graph", "graph", OBJECT)                          \
    KIND(GRAPH_MEMORY, "graph_memory", "graph allocation", OBJECT) \
    KIND(MEM_POOL, "mem_pool", "memory pool", OBJECT)              \
    KIND(TEXTURE, "texture", "texture or surface object", OBJECT)  \
    KIND(IMPORT, "import", "import", OBJECT)                       \
    KIND(EXPORT, "vmm", "exported VMM descriptor", OBJECT)         \
    KIND(CONTEXT, "context", "context", OBJECT)                    \
    /* Memory of which a context has one lot. */                   \
    KIND(CODE, "", "", OBJECT)                                     \
    KIND(STACKS, "", "", OBJECT)                                   \
    KIND(HEAP, "", "", OBJECT)                                     \
    KIND(SPARE, "", "", OBJECT)                                    \
    /* Inside a framework's cache. */                              \
    KIND(TENSOR, "tensor", "tensor", GPU)                          \
    KIND(CUPY_ARRAY, "cupy_array", "CuPy array", GPU)

#define KIND_CONSTANT(constant, ...) KIND_##constant,
#define KIND_ROW(constant, name, noun, space) {name, noun, SPACE_##space},

enum kind { KINDS(KIND_CONSTANT) KIND_COUNT };

enum { MAX_DEVICES = 64 };

static const struct {
    const char *name, *noun;
    enum space space;
} kind_table[] = {KINDS(KIND_ROW)};

static inline enum space space_of(enum kind kind)
{
    return kind_table[kind].space;
}

static inline bool kind_is_object(enum kind kind)
{
    return space_of(kind) == SPACE_OBJECT;
}

static inline bool kind_is_tensor(enum kind kind)
{
    return kind >= KIND_TENSOR;
}

static inline const char *space_name(enum space space)
{
    static const char *const names[SPACE_COUNT] = {"gpu", "managed", "pinned", "gl", "gpu"};
    return names[space];
}
