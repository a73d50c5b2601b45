#include "interpose/entry/exports.h"

#include "interpose/alloc/own_work.h"
#include "interpose/base/options.h"
#include "interpose/driver/driver.h"
#include "interpose/hooks/copy.h"
#include "interpose/hooks/first_use.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/entry_guard.h"

/* Another interposer that we forwarded to has looked the driver up, and was given our hook. */
static bool has_come_back(const struct call *call)
{
    const struct call *outer = this_thread.forwarding;
    return outer && outer->hook == call->hook && outer->args[0] == call->args[0];
}

typedef CUresult handler_function(struct call *call);

static ALWAYS_INLINE CUresult apply(struct call *call, handler_function *handler)
{
    if (__builtin_expect(has_come_back(call), 0))
        return driver_call_own(call);
    bool frees = handler == hook_free || handler == hook_free_pinned || handler == hook_free_async;
    ENTRY_GUARD(frees && !process_is_forked ? entry_skip_free() : driver_call(call));
    return handler(call);
}

NOINLINE static CUresult apply_rarely(struct call call, handler_function *handler)
{
    return apply(&call, handler);
}

/* Launches and copies are many, and the library has nothing to offer them. Most go straight to the
 * driver, with their arguments still in registers, and only a rare result leads to a handler. */
static ALWAYS_INLINE CUresult dispatch(struct call call, handler_function *handler)
{
    bool checks_bounds = handler == hook_copy || handler == hook_copy_mapped;
    bool asks_context = handler == hook_late_free;
    bool launches = handler == hook_launch;
    if (call.hook->submits || launches)
        watch_check(WATCH_ACTIVITY | WATCH_GATE);
    else if (call.hook->synchronizes)
        watch_check(WATCH_ACTIVITY);
    if (call.hook->submits)
        own_work_note(call_stream(&call));
    else if (launches && call.args[0])
        own_work_note(
            stream_spelled_out(call.hook, ((const CUlaunchConfig *)call.args[0])->hStream));
    if (call.hook->synchronizes &&
        !atomic_load_explicit(&state.has_synchronized, memory_order_relaxed))
        state.has_synchronized = true;
    if (launches)
        activity_count(&activity.launches);
    else if (checks_bounds || handler == hook_copy_2d || handler == hook_copy_3d)
        activity_count(&activity.transfers);
    if (handler == hook_synchronize && options.free < FREE_THREAD)
        handler = call_retrying;
    if (handler != call_retrying && !launches && !checks_bounds && !asks_context)
        return apply(&call, handler);
    void *function = driver.direct[call.hook->id];
    if (__builtin_expect(!function || (checks_bounds && !bounds_pass_quickly(&call)) ||
                             (launches && !launch_is_known(call_argument(&call, call.hook->first))),
                         0))
        return apply_rarely(call, handler);
    CUresult result = call_function(function, &call);
    if (__builtin_expect(
            result == (asks_context ? CUDA_ERROR_DEINITIALIZED : CUDA_ERROR_OUT_OF_MEMORY), 0))
        return apply_rarely(call, asks_context ? handler : call_again);
    return result;
}

// clang-format off
#define WORDS_0(type) type a0 /* whatever the register holds */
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

#define WITH_HANDLE_2(type, handle) type a1, handle
#define WITH_HANDLE_3(type, handle) type a1, handle, type a3

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_HOOK(name, handler, parameters, arguments, ...) \
    static CUresult hook_##name parameters \
    { \
        return dispatch((struct call){&hooks[HOOK_##name], {__VA_ARGS__}}, handler); \
    } \
    EXPORT CUresult export_##name parameters __asm__("cu" #name); \
    CUresult export_##name parameters \
    { \
        return ((CUresult (*) parameters)export_target(HOOK_##name)) arguments; \
    } \
    extern CUresult local_##name parameters \
        __attribute__((alias("cu" #name), visibility("hidden")));
#define HOOK(name, arity, handler, ...) \
    DEFINE_HOOK(name, handler, (WORDS_##arity(uintptr_t)), (WORDS_##arity()), WORDS_##arity())
#define BY_VALUE(name, arity, handler) \
    DEFINE_HOOK(name, handler, (WITH_HANDLE_##arity(uintptr_t, CUipcMemHandle handle)), \
                (WITH_HANDLE_##arity(, handle)), WITH_HANDLE_##arity(, (uintptr_t)&handle))
#include "interpose/driver/calls.def"
// NOLINTEND(bugprone-macro-parentheses)

const struct entry entries[HOOK_COUNT] = {
#define HOOK(name, ...) {(void *)hook_##name, (void *)local_##name},
#include "interpose/driver/calls.def"
};
