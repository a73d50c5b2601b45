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

static uint64_t python_hash(const struct python_position *positions, unsigned depth)
{
    return stack_hash((const uintptr_t *)positions, 2 * (size_t)depth);
}

static bool has_positions(const struct stack *stack, const struct python_position *positions,
                          unsigned depth)
{
    return stack->python_depth == depth &&
           !memcmp(positions_of(stack), positions, depth * sizeof *positions);
}

/* The stack with native's addresses and the thread's Python frames, if the thread has it. */
__attribute__((noinline)) static struct stack *find_python(struct stack *native)
{
    struct python_position positions[PYTHON_DEPTH];
    positions[0].code = 0; /* gcc takes a comparison of no bytes for a read */
    unsigned depth = python_capture(positions, PYTHON_DEPTH);
    if (has_positions(native, positions, depth))
        return native;
    struct stack *stack = stack_cache_find_variant(native, python_hash(positions, depth));
    return stack && has_positions(stack, positions, depth) ? stack : NULL;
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
        stack_cache_add_variant(native, python_hash(positions_of(stack), stack->python_depth),
                                stack);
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

__attribute__((noinline, cold)) static struct stack *learn_python(struct raw_stack *capture,
                                                                  uint64_t hash)
{
    bool is_nested = before_miss();
    guard_enter();
    uint64_t generation = modules_check();
    if (!is_nested)
        stack_cache_renew(generation);
    struct stack *stack = stack_intern(capture);
    if (!stack)
        any_lost = true;
    else if (stack_cache_is_current(generation))
        stack_cache_add_variant(&stack_none, hash, stack);
    guard_leave();
    return stack;
}

struct stack *stack_capture_python(unsigned skipped, const struct stack *outer)
{
    struct raw_stack capture;
    struct python_position *positions = (void *)capture.key;
    unsigned borrowed = outer ? outer->python_depth : 0;
    unsigned depth =
        stack_kept_depth && !is_capturing ? python_capture(positions, PYTHON_DEPTH - borrowed) : 0;
    if (depth <= skipped)
        return NULL;
    depth -= skipped;
    if (skipped)
        memmove(positions, positions + skipped, depth * sizeof *positions);
    if (outer)
        memcpy(positions + depth, positions_of(outer), borrowed * sizeof *positions);
    depth += borrowed;
    uint64_t hash = python_hash(positions, depth);
    is_capturing = true;
    atomic_signal_fence(memory_order_seq_cst);
    struct stack *stack = stack_cache_is_current(modules_generation())
                              ? stack_cache_find_variant(&stack_none, hash)
                              : NULL;
    if (!stack || !has_positions(stack, positions, depth)) {
        capture.native_depth = 0;
        capture.python_depth = depth;
        capture.outer = outer;
        stack = learn_python(&capture, hash);
    }
    atomic_signal_fence(memory_order_seq_cst);
    is_capturing = false;
    return stack;
}
