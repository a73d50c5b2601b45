/* One intercepted driver call. Every hooked call takes integers and pointers alone, so its
 * arguments are kept as words; a policy casts those that it reads, and can make the call again. */
#ifndef INTERPOSE_CALL_H
#define INTERPOSE_CALL_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Inlines all that the function calls, down to what is RARE. */
#define FLAT __attribute__((flatten))

/* Kept out of line, so that the pooled path around its callers stays short. */
#define RARE __attribute__((noinline))

enum hook_id {
#define HOOK(name, ...) HOOK_##name,
#define TYPED(name, ...) HOOK_##name,
#include "interpose/hooks.def"
    HOOK_COUNT
};

struct hook {
    const char *name;
    enum hook_id id;
    uint8_t arity;
    bool per_thread; /* stream 0 is the thread's own */
    bool any_device; /* it may take memory on other devices than the current one */
    /* Argument positions, from 1; 0 where there is none. */
    uint8_t stream, device, first, second, count, pitch, height;
    uint8_t failed; /* where a batch stores the index of its bad operation */
    uint8_t unit;   /* bytes in each of count */
};

extern const struct hook hooks[HOOK_COUNT];

enum { MOST_ARGUMENTS = 11 };

struct call {
    const struct hook *hook;
    uintptr_t args[MOST_ARGUMENTS];
};

/* The policies that hooks.def names. */
#define HOOK(name, arity, policy, ...) CUresult policy(struct call *call);
#define TYPED(name, function, parameters, arguments) CUresult function parameters;
#include "interpose/hooks.def" // NOLINT(readability-redundant-declaration)

/* Makes the call as it stands. call_retrying also trims the pool if it runs out of memory. */
CUresult call_driver(struct call *call);

/* The same, past any other interposer. */
CUresult call_own(struct call *call);

static ALWAYS_INLINE CUresult call_function(void *function, const struct call *call)
{
    typedef uintptr_t word;
    const word *a = call->args;
    /* Both ABIs let a callee ignore extra arguments. */
    if (call->hook->arity <= 6)
        return ((CUresult(*)(word, word, word, word, word, word))function)(a[0], a[1], a[2], a[3],
                                                                           a[4], a[5]);
    return (
        (CUresult(*)(word, word, word, word, word, word, word, word, word, word, word))function)(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

/* What call_retrying does once the call has run out of memory. */
CUresult call_again(struct call *call);

static inline uintptr_t call_argument(const struct call *call, unsigned position)
{
    return position ? call->args[position - 1] : 0;
}

/* Such a handle stands for another stream in each context. */
static inline bool stream_is_default(CUstream stream)
{
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/* The call's stream, with 0 spelled out as the default stream that it stands for. */
static inline CUstream call_stream(const struct call *call)
{
    CUstream stream = (CUstream)call_argument(call, call->hook->stream);
    return stream ? stream : call->hook->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

#endif
