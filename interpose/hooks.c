/* The exported driver symbols and the hooks behind them, made from hooks.def. */
#include "interpose/hooks.h"

#include "interpose/bounds.h"
#include "interpose/driver.h"
#include "interpose/entry.h"
#include "interpose/routing.h"

const struct hook hooks[HOOK_COUNT] = {
#define HOOK(suffix, words, policy, ...) \
    {.name = "cu" #suffix, .id = HOOK_##suffix, .arity = (words), __VA_ARGS__},
#define TYPED(suffix, ...) {.name = "cu" #suffix, .id = HOOK_##suffix},
#include "interpose/hooks.def"
};

/* Another interposer that we forwarded to has looked the driver up, and was given our hook. */
static bool has_come_back(const struct call *call)
{
    const struct call *outer = this_thread.forwarding;
    return outer && outer->hook == call->hook && outer->args[0] == call->args[0];
}

typedef CUresult policy_function(struct call *call);

static ALWAYS_INLINE CUresult apply(struct call *call, policy_function *policy)
{
    if (__builtin_expect(has_come_back(call), 0))
        return call_own(call);
    bool frees = policy == release_device || policy == release_pinned || policy == release_async;
    ENTRY_GUARD(frees && !session_is_forked ? entry_skip_free() : call_driver(call));
    return policy(call);
}

RARE static CUresult apply_rarely(struct call call, policy_function *policy)
{
    return apply(&call, policy);
}

/* Launches and copies are many, and the library has nothing to offer them. Most go straight to the
 * driver, with their arguments still in registers. */
static ALWAYS_INLINE CUresult dispatch(struct call call, policy_function *policy)
{
    bool checks_bounds = policy == bounds_check || policy == bounds_check_mapped;
    if (policy != call_retrying && !checks_bounds)
        return apply(&call, policy);
    void *function = driver.direct[call.hook->id];
    if (__builtin_expect(!function || (checks_bounds && !bounds_pass_quickly(&call)), 0))
        return apply_rarely(call, policy);
    CUresult result = call_function(function, &call);
    return __builtin_expect(result == CUDA_ERROR_OUT_OF_MEMORY, 0) ? apply_rarely(call, call_again)
                                                                   : result;
}

// clang-format off
#define WORDS_1(type) type a1
#define WORDS_2(type) WORDS_1(type), type a2
#define WORDS_3(type) WORDS_2(type), type a3
#define WORDS_4(type) WORDS_3(type), type a4
#define WORDS_5(type) WORDS_4(type), type a5
#define WORDS_6(type) WORDS_5(type), type a6
#define WORDS_7(type) WORDS_6(type), type a7
#define WORDS_8(type) WORDS_7(type), type a8
#define WORDS_9(type) WORDS_8(type), type a9
#define WORDS_10(type) WORDS_9(type), type a10
#define WORDS_11(type) WORDS_10(type), type a11

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_EXPORT(name, parameters, arguments) \
    EXPORT CUresult export_##name parameters __asm__("cu" #name); \
    CUresult export_##name parameters \
    { \
        return ((CUresult (*) parameters)routing_export_target(HOOK_##name)) arguments; \
    } \
    extern CUresult local_##name parameters \
        __attribute__((alias("cu" #name), visibility("hidden")));

#define HOOK(name, arity, policy, ...) \
    static CUresult hook_##name(WORDS_##arity(uintptr_t)) \
    { \
        return dispatch((struct call){&hooks[HOOK_##name], {WORDS_##arity()}}, policy); \
    } \
    DEFINE_EXPORT(name, (WORDS_##arity(uintptr_t)), (WORDS_##arity()))
#define TYPED(name, function, parameters, arguments) DEFINE_EXPORT(name, parameters, arguments)
#include "interpose/hooks.def"
// NOLINTEND(bugprone-macro-parentheses)

const struct entries entries[HOOK_COUNT] = {
#define HOOK(name, ...) {(void *)hook_##name, (void *)local_##name},
#define TYPED(name, function, ...) {(void *)(function), (void *)local_##name},
#include "interpose/hooks.def"
};
