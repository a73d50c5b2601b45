/* Interned call stacks: raw addresses now, names when a report needs them. Equal stacks are the
 * same pointer. Thread-safe.
 *
 * A captured stack lasts while its thread's cache holds it, and through one more sweep. After
 * that it lasts as long as it is marked before each sweep. */
#pragma once

#include "tracker/hash.h"
#include "tracker/stacks/module.h"
#include "tracker/stacks/python.h"

enum { STACK_MAX_DEPTH = 128 };

struct stack {
    UT_hash_handle hh;
    /* The tracker's, guarded by its lock. */
    struct site *last_site;
    struct trend *trends;
    atomic_uint holders;
    atomic_bool is_marked;
    /* The allocator's own notes. */
    atomic_uchar cache_verdict, autograd_role;
    atomic_ushort native_looks;
    unsigned native_depth, python_depth;
    struct module **modules; /* one for each address; may hold NULL */
    struct python_frame *python;
    uintptr_t addresses[]; /* innermost first; the rest of the key follows */
};

/* What stack_capture returns when stacks are off or host memory is out. */
extern struct stack stack_none;

enum {
    /* Frames of this library and the CUDA runtime, which the report leaves out. */
    INNER_FRAMES = 10,
    NATIVE_DEPTH = STACK_MAX_DEPTH + INNER_FRAMES,
    PYTHON_DEPTH = 96
};

/* A stack on its way to being interned. */
struct raw_stack {
    unsigned native_depth, python_depth;
    size_t key_bytes;
    const struct stack *outer; /* if not NULL, the last Python frames are those of this */
    /* Addresses, Python positions, and the addresses' modules, since code can be replaced. */
    uintptr_t key[2 * NATIVE_DEPTH + 2 * PYTHON_DEPTH];
};

/* Completes a capture that has its addresses and positions. Returns a held stack, or NULL. Inside a
 * guard. */
struct stack *stack_intern(struct raw_stack *capture);

static inline const struct python_position *positions_of(const struct stack *stack)
{
    return (const void *)&stack->addresses[stack->native_depth];
}

size_t stack_count(void);

/* stack may be NULL. */
static inline void stack_mark(const struct stack *stack)
{
    if (stack)
        atomic_store_explicit(&((struct stack *)stack)->is_marked, true, memory_order_relaxed);
}

/* Frees the stacks that are neither held nor marked, and clears the marks. Inside a guard. */
void stack_sweep(void);
