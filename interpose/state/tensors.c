#include "interpose/state/tensors.h"

#include "interpose/base/process.h"
#include "interpose/state/objects.h"
#include "interpose/state/scopes.h"
#include "report/io/strings.h"
#include "tracker/stacks/capture.h"

/* Only native frames tell a library's workspace from a tensor. They cost several times as much, and
 * a workspace is among the first allocations of its line, or of the first backward pass. */
enum { LEAST_WORKSPACE = 128 << 10, LOOKS = 16, BACKWARD_LOOKS = 1024 };

enum autograd_role { ROLE_UNJUDGED, ROLE_FORWARD, ROLE_SEED, ROLE_CALLER, ROLE_WORKER };

/* PyTorch runs a backward pass on threads of its own. The thread that calls for one first makes the
 * seed gradient, and that stack stands for the pass until the thread allocates again. */
static struct {
    struct thread *_Atomic thread;
    struct stack *_Atomic caller; /* held for good */
} backward;

static enum autograd_role role_of(struct stack *stack)
{
    enum autograd_role role = atomic_load_explicit(&stack->autograd_role, memory_order_relaxed);
    if (role != ROLE_UNJUDGED)
        return role;
    if (contains(stack->python[stack->python_depth - 1].file, "/torch/autograd/function.py"))
        role = ROLE_WORKER;
    else
        role = same_text(stack->python[0].function, "_make_grads") ? ROLE_SEED : ROLE_FORWARD;
    stack->autograd_role = role;
    return role;
}

static void begin_backward(void)
{
    struct stack *caller = stack_capture_python(1, NULL);
    if (caller && atomic_exchange(&caller->autograd_role, ROLE_CALLER) != ROLE_CALLER)
        caller->holders++;
    /* With two passes under way, a worker could be serving either. */
    const struct thread *other = atomic_exchange(&backward.thread, &this_thread);
    backward.caller = other && other != &this_thread ? NULL : caller;
}

static struct stack *pytorch_stack(void)
{
    struct stack *own = stack_capture_python(0, NULL), *caller = backward.caller;
    enum autograd_role role = own ? role_of(own) : ROLE_WORKER;
    if (role == ROLE_WORKER && caller)
        return own ? stack_capture_python(0, caller) ?: own : caller;
    if (role == ROLE_SEED) {
        begin_backward();
    } else if (backward.thread == &this_thread) {
        backward.caller = NULL;
        backward.thread = NULL;
    }
    return own;
}

struct stack *tensor_stack(enum kind kind)
{
    /* An array's innermost frame is the hook's. */
    return (kind == KIND_TENSOR ? pytorch_stack() : stack_capture_python(1, NULL))
               ?: stack_capture();
}

static bool may_be_workspace(const struct tensor *tensor, struct stack *stack)
{
    if (tensor->kind != KIND_TENSOR || tensor->size < LEAST_WORKSPACE || stack->native_depth ||
        !stack->python_depth)
        return false;
    unsigned most = stack->autograd_role == ROLE_CALLER ? BACKWARD_LOOKS : LOOKS;
    return stack->native_looks < most && stack->native_looks++ < most;
}

LOCKED static void cross_check(const struct tensor *tensor)
{
    state.has_lost_tensors[tensor->kind] |=
        tensor->framework_total != UNKNOWN_TOTAL &&
        tensor->framework_total != state.tensors.accounts[tensor->device][tensor->kind].live.bytes;
}

void tensor_add(const struct tensor *tensor)
{
    struct origin origin = {.stack = tensor_stack(tensor->kind),
                            .scope = scope_name(this_thread.scope),
                            .kind = tensor->kind,
                            .device = tensor->device,
                            .thread = &this_thread};
    if (may_be_workspace(tensor, origin.stack))
        origin.native = stack_capture();
    uint64_t key = object_key(tensor->kind, tensor->address), time_ms = process_time_ms();
    state_lock();
    struct block *freed_unseen = tracker_find(&state.tensors, key);
    if (freed_unseen)
        tracker_remove(&state.tensors, freed_unseen, &stack_none, time_ms);
    bool is_added = tracker_add(&state.tensors, key, tensor->size, &origin, time_ms);
    state.has_lost_tensors[tensor->kind] |= freed_unseen || !is_added;
    cross_check(tensor);
    state_unlock();
}

void tensor_remove(const struct tensor *tensor)
{
    uint64_t time_ms = process_time_ms();
    state_lock();
    struct block *block = tracker_find(&state.tensors, object_key(tensor->kind, tensor->address));
    if (block)
        tracker_remove(&state.tensors, block, &stack_none, time_ms);
    else
        state.has_lost_tensors[tensor->kind] = true;
    cross_check(tensor);
    state_unlock();
}
