#include "tracker/stack.h"

#include "tracker/guard.h"
#include "tracker/shortcut.h"

#include <pthread.h>

enum {
    /* Frames of this library and the CUDA runtime, which the report leaves out. */
    INNER_FRAMES = 10,
    NATIVE_DEPTH = STACK_MAX_DEPTH + INNER_FRAMES,
    PYTHON_DEPTH = 24
};

struct capture {
    unsigned native_depth, python_depth;
    size_t key_bytes;
    /* Addresses, Python positions, and the addresses' modules, since code can be replaced. */
    uintptr_t key[2 * NATIVE_DEPTH + 2 * PYTHON_DEPTH];
};

struct stack stack_none;

unsigned stack_kept_depth;

static bool (*before_miss)(void);
static atomic_bool any_lost;
static struct stack *table;
static atomic_size_t table_count;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

void stack_configure(unsigned depth, bool (*on_miss)(void))
{
    before_miss = on_miss;
    if (depth)
        shortcuts_prepare();
    stack_kept_depth = depth;
}

void stack_stop(void)
{
    stack_kept_depth = 0;
}

size_t stack_count(void)
{
    return table_count;
}

bool stack_any_lost(void)
{
    return any_lost;
}

static void destroy(struct stack *stack)
{
    if (!stack)
        return;
    for (unsigned i = 0; i < stack->python_depth; i++) {
        free(stack->python[i].function);
        free(stack->python[i].file);
    }
    free(stack);
}

static const struct python_position *positions_of(const struct stack *stack)
{
    return (const void *)&stack->addresses[stack->native_depth];
}

static struct stack *create(const struct capture *capture)
{
    struct stack *stack = calloc(1, sizeof *stack + capture->key_bytes +
                                        capture->python_depth * sizeof(struct python_frame));
    if (!stack)
        return NULL;
    stack->native_depth = capture->native_depth;
    stack->python_depth = capture->python_depth;
    stack->modules = (void *)(positions_of(stack) + stack->python_depth);
    stack->python = (void *)(stack->modules + stack->native_depth);
    memcpy(stack->addresses, capture->key, capture->key_bytes);
    for (unsigned i = 0; i < stack->python_depth; i++)
        if (!python_describe(&positions_of(stack)[i], &stack->python[i])) {
            destroy(stack);
            return NULL;
        }
    return stack;
}

static uint64_t mix(const uintptr_t *words, size_t count)
{
    uint64_t mixed = 0;
    for (size_t i = 0; i < count; i++)
        mixed = (mixed << 13 | mixed >> 51) + words[i];
    return mixed;
}

/* Finds the captured stack, or adds fresh (which may be NULL) in its place, and holds it. */
static struct stack *find_or_add(const struct capture *capture, struct stack *fresh)
{
    struct stack *stack;
    unsigned hash = hash_word(mix(capture->key, capture->key_bytes / sizeof *capture->key));
    pthread_mutex_lock(&table_lock);
    HASH_FIND_BYHASHVALUE(hh, table, capture->key, capture->key_bytes, hash, stack);
    if (!stack && fresh) {
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, table, fresh->addresses, capture->key_bytes, hash, fresh);
        stack = fresh->hh.tbl ? fresh : NULL;
        table_count = HASH_COUNT(table);
    }
    if (stack)
        stack->holders++;
    pthread_mutex_unlock(&table_lock);
    return stack;
}

/* Completes a capture that has its addresses. Returns a held stack, or NULL. */
static struct stack *intern(struct capture *capture)
{
    uintptr_t *end = capture->key + capture->native_depth;
    capture->python_depth = python_capture((void *)end, PYTHON_DEPTH);
    end += 2 * (size_t)capture->python_depth;
    for (unsigned i = 0; i < capture->native_depth; i++)
        *end++ = (uintptr_t)module_at(capture->key[i] - 1);
    capture->key_bytes = (size_t)(end - capture->key) * sizeof *end;
    struct stack *stack = find_or_add(capture, NULL);
    if (!stack) {
        struct stack *fresh = create(capture);
        stack = find_or_add(capture, fresh);
        if (stack != fresh)
            destroy(fresh);
    }
    return stack;
}

void stack_sweep(void)
{
    struct stack *stack, *next;
    pthread_mutex_lock(&table_lock);
    HASH_ITER(hh, table, stack, next) {
        /* In this order: a holder marks the stack before it lets go. */
        if (stack->holders || atomic_exchange(&stack->is_marked, false))
            continue;
        // NOLINTNEXTLINE(clang-analyzer-*): the table moves on to the next stack
        HASH_DELETE(hh, table, stack);
        destroy(stack);
        table_count--;
    }
    pthread_mutex_unlock(&table_lock);
}

static uint64_t python_hash(const struct python_position *positions, unsigned depth)
{
    return mix((const uintptr_t *)positions, 2 * (size_t)depth);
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
    unsigned depth = python_capture(positions, PYTHON_DEPTH);
    if (has_positions(native, positions, depth))
        return native;
    struct stack *stack = shortcut_find_variant(native, python_hash(positions, depth));
    return stack && has_positions(stack, positions, depth) ? stack : NULL;
}

/* Without may_learn, the thread's shortcuts are left alone and the stack is held for good. */
__attribute__((noinline, cold)) static struct stack *capture_slowly(struct unwind_start start,
                                                                    bool may_learn)
{
    struct capture capture;
    struct unwind_read *reads = NULL;
    unsigned most = stack_kept_depth + INNER_FRAMES, read_count = 0;
    bool is_nested = may_learn && before_miss();
    guard_enter();
    uint64_t generation = modules_check();
    if (may_learn && !is_nested)
        shortcuts_renew(generation);
    may_learn = may_learn && shortcuts_are_current(generation);
    const struct stack *native = may_learn ? shortcut_find(start.record, generation) : NULL;
    if (native) {
        capture.native_depth = native->native_depth;
        memcpy(capture.key, native->addresses, native->native_depth * sizeof *capture.key);
    } else {
        reads = malloc(sizeof *reads * UNWIND_READS_PER_FRAME * most);
        capture.native_depth = unwind_stack(start, capture.key, most, reads, &read_count);
    }
    struct stack *stack = intern(&capture);
    if (!stack)
        any_lost = true;
    else if (native)
        shortcut_add_variant(native, python_hash(positions_of(stack), stack->python_depth), stack);
    else if (may_learn)
        shortcut_add(start.record, reads, read_count, stack);
    free(reads);
    guard_leave();
    return stack ? stack : &stack_none;
}

__attribute__((noinline)) struct stack *stack_capture_now(void)
{
    /* A signal handler may come here while the thread is reading its shortcuts. */
    static __thread volatile bool is_capturing;
    bool interrupts = is_capturing;
    struct stack *stack = NULL;
    is_capturing = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (!interrupts)
        stack = shortcut_find(__builtin_frame_address(0), modules_generation());
    if (stack && python_is_attached())
        stack = find_python(stack);
    if (!stack)
        stack = capture_slowly(UNWIND_START(), !interrupts);
    atomic_signal_fence(memory_order_seq_cst);
    is_capturing = interrupts;
    return stack;
}
