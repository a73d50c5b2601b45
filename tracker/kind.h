/* The kinds of memory, and the spaces in which they add up to one peak. */
#pragma once

enum space { SPACE_GPU, SPACE_MANAGED, SPACE_PINNED, SPACE_GL, SPACE_COUNT };

/* In the order of cudapool_kind: constant, name in JSON, noun in text, space. */
#define KINDS(KIND)                                    \
    KIND(DEVICE, "device", "block", GPU)               \
    KIND(MANAGED, "managed", "managed block", MANAGED) \
    KIND(PINNED, "pinned", "pinned block", PINNED)     \
    KIND(ASYNC, "async", "stream-ordered block", GPU)  \
    KIND(VMM, "vmm", "VMM block", GPU)                 \
    KIND(ARRAY, "array", "array", GPU)                 \
    KIND(GL, "gl", "GL registration", GL)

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

static inline const char *space_name(enum space space)
{
    static const char *const names[SPACE_COUNT] = {"gpu", "managed", "pinned", "gl"};
    return names[space];
}
