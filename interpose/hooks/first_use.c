#include "interpose/hooks/first_use.h"

#include "interpose/alloc/context.h"
#include "interpose/alloc/quiet.h"
#include "interpose/alloc/sampling.h"
#include "interpose/base/process.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/objects.h"
#include "tracker/stacks/capture.h"

enum { PROBES = 8 };

_Atomic uint64_t first_uses[1 << FIRST_USE_BITS];
static atomic_bool has_any;

void first_uses_forget(void)
{
    if (!atomic_exchange(&has_any, false))
        return;
    for (size_t i = 0; i < sizeof first_uses / sizeof *first_uses; i++)
        atomic_store_explicit(&first_uses[i], 0, memory_order_relaxed);
}

static bool is_first_use(uint64_t key)
{
    unsigned home = first_use_slot(key), slot = home;
    for (unsigned i = 0; i < PROBES; i++) {
        uint64_t known = first_uses[home ^ i];
        if (known == key)
            return false;
        if (!known) {
            slot = home ^ i;
            break;
        }
    }
    first_uses[slot] = key;
    has_any = true;
    return true;
}

/* Gives new memory to the stacks if their limit has changed, then to a heap that is due, and the
 * rest to the object behind handle. */
static void attribute(struct context *context, uint64_t handle, int64_t bytes, bool is_measured)
{
    size_t stack_limit = 0;
    bool has_limit = driver.cuCtxGetLimit(&stack_limit, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS;
    struct stack *stack = stack_capture();
    state_lock();
    bytes -= objects_claim_heap(context, bytes);
    struct block *owner = object_under(object_key(KIND_MODULE, handle)) ?: object_under(object_key(KIND_GRAPH, handle)) ?: alias_find(handle);
    bool is_for_stacks = has_limit && stack_limit != context->stack_limit;
    if (is_for_stacks) {
        context->stack_limit = stack_limit;
        owner = object_of_context(context, KIND_STACKS, stack);
        /* Stacks below the default come out of what the context began with. */
        if (owner && bytes < -(int64_t)owner->size)
            object_explain(object_of_context(context, KIND_CONTEXT, stack),
                           bytes + (int64_t)owner->size);
    }
    owner = owner ? owner : object_of_context(context, KIND_CODE, &stack_none);
    object_explain(owner, bytes);
    if (!is_measured)
        object_defer(owner);
    state_unlock();
    if (is_measured)
        sample_again(context->device);
    else if (is_for_stacks) /* or the next unmeasured call would be given them */
        sample_device(context->device);
}

/* With no handle, the call sets a limit. */
static CUresult call_measured(struct call *call, uint64_t handle)
{
    struct context *context = process_is_tracked ? context_owner(context_current()) : NULL;
    struct gauge gauge = handle ? gauge_start(context) : gauge_start_always(context);
    CUresult result = call_retrying(call);
    int64_t bytes;
    bool is_measured = gauge_stop(&gauge, &bytes);
    if (context && (!is_measured || bytes > 0 || (bytes && !handle)))
        attribute(context, handle, bytes, is_measured);
    return result;
}

CUresult hook_launch(struct call *call)
{
    uint64_t handle = call_argument(call, call->hook->first);
    /* A first launch loads its code. */
    quiet_begin_slow_submission();
    CUresult result = is_first_use(handle) ? call_measured(call, handle) : call_retrying(call);
    quiet_end_slow_submission();
    return result;
}

static void add_alias(uint64_t handle, uint64_t library)
{
    state_lock();
    struct block *object = object_under(object_key(KIND_MODULE, library));
    if (object)
        alias_add(handle, object);
    state_unlock();
}

CUresult hook_first_use(struct call *call)
{
    uint64_t handle = call_argument(call, call->hook->first), key = ~handle;
    for (const char *name = (const char *)call_argument(call, call->hook->second); name && *name;
         name++)
        key = key * 31 + (unsigned char)*name;
    if (!is_first_use(key))
        return call_retrying(call);
    CUresult result = call_measured(call, handle);
    if (result == CUDA_SUCCESS && call->hook->kind)
        add_alias(*(uint64_t *)call->args[0], handle);
    return result;
}

CUresult hook_get_kernel(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        add_alias(*(uint64_t *)call->args[0], call->args[1]);
    return result;
}

CUresult hook_set_limit(struct call *call)
{
    CUlimit limit = (CUlimit)call->args[0];
    uint64_t value = call->args[1];
    CUresult result = call_measured(call, 0);
    struct context *context = result == CUDA_SUCCESS && limit == CU_LIMIT_MALLOC_HEAP_SIZE
                                  ? context_owner(context_current())
                                  : NULL;
    if (context) {
        /* The heap comes with the first kernel that needs it, but this is the line to name. */
        struct stack *stack = stack_capture();
        state_lock();
        context->awaited_heap_bytes = value;
        object_of_context(context, KIND_HEAP, stack);
        state_unlock();
    }
    return result;
}
