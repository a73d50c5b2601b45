/* One intercepted driver call. Its arguments are kept as words: a handler casts those that it
 * reads, and can make the call again. */
#pragma once

#include "interpose/base/compiler.h"

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

enum hook_id {
#define HOOK(name, ...) HOOK_##name,
#include "interpose/driver/calls.def"
    HOOK_COUNT
};

struct hook {
    const char *name;
    enum hook_id id;
    uint8_t arity;
    bool per_thread; /* stream 0 is the thread's own */
    bool submits;    /* it queues work on its stream, or on the default one if it has none */
    bool synchronizes;
    bool by_value;   /* its second argument is a 64-byte handle, kept here by its address */
    bool any_device; /* it may take memory on other devices than the current one */
    /* Argument positions, from 1; 0 where there is none. */
    uint8_t stream, device, first, second, count, pitch, height;
    uint8_t failed;   /* where a batch stores the index of its bad operation */
    uint8_t kind;     /* of the object that it makes, ends or uses */
    bool is_measured; /* making that object may take GPU memory */
    uint8_t unit;     /* bytes in each of count */
};

extern const struct hook hooks[HOOK_COUNT];

enum { MAX_ARGUMENTS = 11 };

struct call {
    const struct hook *hook;
    uintptr_t args[MAX_ARGUMENTS];
};

static ALWAYS_INLINE CUresult call_function(void *function, const struct call *call)
{
    typedef uintptr_t word;
    typedef CUresult by_value(word, CUipcMemHandle, word);
    const word *a = call->args;
    if (call->hook->by_value)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): exports.c passes its address
        return ((by_value *)function)(a[0], *(CUipcMemHandle *)a[1], a[2]);
    /* Both ABIs let a callee ignore extra arguments. */
    if (call->hook->arity <= 6)
        return ((CUresult(*)(word, word, word, word, word, word))function)(a[0], a[1], a[2], a[3],
                                                                           a[4], a[5]);
    return (
        (CUresult(*)(word, word, word, word, word, word, word, word, word, word, word))function)(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

static inline uintptr_t call_argument(const struct call *call, unsigned position)
{
    return position ? call->args[position - 1] : 0;
}

/* Such a handle stands for another stream in each context. */
static inline bool stream_is_default(CUstream stream)
{
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/* With 0 as the default stream that it stands for. */
static inline CUstream stream_spelled_out(const struct hook *hook, CUstream stream)
{
    return stream ? stream : hook->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

static inline CUstream call_stream(const struct call *call)
{
    return stream_spelled_out(call->hook, (CUstream)call_argument(call, call->hook->stream));
}
