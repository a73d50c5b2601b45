#include "tracker/stacks/capture.h"

#include "tracker/stacks/cache.h"
#include "tracker/stacks/guard.h"

unsigned stack_kept_depth;
static bool (*before_miss)(void);
static atomic_bool any_lost;

/* A signal handler may come here while the thread is reading its cache. */
static __thread volatile bool is_capturing;

void stack_configure(unsigned depth, bool (*on_miss)(void))
{
    before_miss = on_miss;
    if (depth)
        stack_cache_prepare();
    stack_kept_depth = depth;
}

void stack_stop(void)
{
    stack_kept_depth = 0;
}

bool stack_any_lost(void)
{
    return any_lost;
}

/* The stack with native's addresses and the thread's Python frames, if the thread has it. */
__attribute__((noinline)) static struct stack *find_python(struct stack *native)
{
    uint64_t print = python_fingerprint(PYTHON_DEPTH);
    return print || native->python_depth ? stack_cache_find_variant(native, print) : native;
}

/* Without may_learn, the thread's cache is left alone and the stack is held for good. */
__attribute__((noinline, cold)) static struct stack *capture_slowly(struct unwind_start start,
                                                                    bool may_learn)
{
    struct raw_stack capture;
    struct unwind_read *reads = NULL;
    unsigned most = stack_kept_depth + INNER_FRAMES, read_count = 0;
    bool is_nested = may_learn && before_miss();
    guard_enter();
    uint64_t generation = modules_check();
    if (may_learn && !is_nested)
        stack_cache_renew(generation);
    may_learn = may_learn && stack_cache_is_current(generation);
    const struct stack *native = may_learn ? stack_cache_find(start.record, generation) : NULL;
    if (native) {
        capture.native_depth = native->native_depth;
        memcpy(capture.key, native->addresses, native->native_depth * sizeof *capture.key);
    } else {
        reads = malloc(sizeof *reads * UNWIND_READS_PER_FRAME * most);
        capture.native_depth = unwind_stack(start, capture.key, most, reads, &read_count);
    }
    capture.python_depth = python_capture((void *)&capture.key[capture.native_depth], PYTHON_DEPTH);
    capture.outer = NULL;
    struct stack *stack = stack_intern(&capture);
    if (!stack)
        any_lost = true;
    else if (native)
        stack_cache_add_variant(native, python_fingerprint(PYTHON_DEPTH), stack);
    else if (may_learn)
        stack_cache_add(start.record, reads, read_count, stack);
    free(reads);
    guard_leave();
    return stack ? stack : &stack_none;
}

__attribute__((noinline)) struct stack *stack_capture_now(void)
{
    bool interrupts = is_capturing;
    struct stack *stack = NULL;
    is_capturing = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (!interrupts)
        stack = stack_cache_find(__builtin_frame_address(0), modules_generation());
    if (stack && python_is_attached())
        stack = find_python(stack);
    if (!stack)
        stack = capture_slowly(UNWIND_START(), !interrupts);
    atomic_signal_fence(memory_order_seq_cst);
    is_capturing = interrupts;
    return stack;
}

__attribute__((noinline, cold)) static struct stack *
learn_python(unsigned skipped, const struct stack *outer, uint64_t print)
{
    struct raw_stack capture;
    struct python_position *positions = (void *)capture.key;
    unsigned borrowed = outer ? outer->python_depth : 0;
    unsigned depth = python_capture(positions, PYTHON_DEPTH - borrowed);
    if (depth <= skipped)
        return NULL;
    depth -= skipped;
    memmove(positions, positions + skipped, depth * sizeof *positions);
    if (outer)
        memcpy(positions + depth, positions_of(outer), borrowed * sizeof *positions);
    capture.native_depth = 0;
    capture.python_depth = depth + borrowed;
    capture.outer = outer;
    bool is_nested = before_miss();
    guard_enter();
    uint64_t generation = modules_check();
    if (!is_nested)
        stack_cache_renew(generation);
    struct stack *stack = stack_intern(&capture);
    if (!stack)
        any_lost = true;
    else if (stack_cache_is_current(generation))
        stack_cache_add_variant(&stack_none, print, stack);
    guard_leave();
    return stack;
}

struct stack *stack_capture_python(unsigned skipped, const struct stack *outer)
{
    uint64_t print = stack_kept_depth && !is_capturing ? python_fingerprint(PYTHON_DEPTH) : 0;
    if (!print)
        return NULL;
    print = hash_extend(print, (uintptr_t)outer + skipped);
    is_capturing = true;
    atomic_signal_fence(memory_order_seq_cst);
    struct stack *stack = stack_cache_is_current(modules_generation())
                              ? stack_cache_find_variant(&stack_none, print)
                              : NULL;
    if (!stack)
        stack = learn_python(skipped, outer, print);
    atomic_signal_fence(memory_order_seq_cst);
    is_capturing = false;
    return stack;
}
