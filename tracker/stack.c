#include "tracker/stack.h"

#include "tracker/shortcut.h"
#include "tracker/unwind.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    /* Frames of this library and the CUDA runtime, which the report leaves out. */
    INNER_FRAMES = 10,
    OWN_FRAMES = 4, /* this file's, and a sanitizer's wrapper of the unwinder */
    PYTHON_DEPTH = 24,
    RECENT_SLOTS = 4096,
    /* Recursion can make stacks without end, and host memory must stay bounded. */
    MOST_STACKS = 1 << 18
};

struct capture {
    unsigned native_depth, python_depth, hash;
    size_t key_bytes;
    /* Addresses, then Python positions. */
    uintptr_t key[STACK_MAX_DEPTH + INNER_FRAMES + OWN_FRAMES + 2 * PYTHON_DEPTH];
};

struct stack stack_none;

unsigned stack_kept_depth;

static atomic_bool any_lost;
static struct stack *table, *retired;
static unsigned stacks_made;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
/* In front of the table, so that a known stack costs no lock. */
static struct stack *_Atomic recent[RECENT_SLOTS];

void stack_configure(unsigned depth)
{
    stack_kept_depth = depth;
    if (depth)
        unwind_prepare();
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

static struct stack *create(const struct capture *capture)
{
    size_t module_bytes = capture->native_depth * sizeof(struct module *);
    struct stack *stack = calloc(1, sizeof *stack + capture->key_bytes + module_bytes +
                                        capture->python_depth * sizeof(struct python_frame));
    if (!stack)
        return NULL;
    stack->native_depth = capture->native_depth;
    stack->python_depth = capture->python_depth;
    stack->modules = (void *)((char *)stack->addresses + capture->key_bytes);
    stack->python = (void *)((char *)stack->modules + module_bytes);
    memcpy(stack->addresses, capture->key, capture->key_bytes);
    for (unsigned i = 0; i < stack->native_depth; i++)
        stack->modules[i] = module_at(stack->addresses[i] - 1);
    const struct python_position *positions = (const void *)&stack->addresses[stack->native_depth];
    for (unsigned i = 0; i < stack->python_depth; i++)
        if (!python_describe(&positions[i], &stack->python[i])) {
            destroy(stack);
            return NULL;
        }
    return stack;
}

/* Finds the captured stack, or adds fresh (which may be NULL) in its place. */
static struct stack *find_or_add(const struct capture *capture, struct stack *fresh, bool *full)
{
    struct stack *stack;
    pthread_mutex_lock(&table_lock);
    HASH_FIND_BYHASHVALUE(hh, table, capture->key, capture->key_bytes, capture->hash, stack);
    if (!stack && fresh) {
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, table, fresh->addresses, capture->key_bytes, capture->hash,
                                    fresh);
        stack = fresh->hh.tbl ? fresh : NULL;
        stacks_made++;
    }
    *full = stacks_made >= MOST_STACKS;
    pthread_mutex_unlock(&table_lock);
    return stack;
}

static struct stack *intern(const struct capture *capture)
{
    bool full;
    struct stack *stack = find_or_add(capture, NULL, &full);
    if (!stack && !full) {
        /* Built outside our lock, because it takes the loader's. */
        struct stack *fresh = create(capture);
        stack = find_or_add(capture, fresh, &full);
        if (stack != fresh)
            destroy(fresh);
    }
    if (!stack) {
        any_lost = true;
        return &stack_none;
    }
    atomic_store_explicit(&recent[capture->hash % RECENT_SLOTS], stack, memory_order_release);
    return stack;
}

static void add_python(struct capture *capture)
{
    capture->python_depth =
        python_capture((void *)&capture->key[capture->native_depth], PYTHON_DEPTH);
}

static struct stack *look_up(struct capture *capture)
{
    size_t words = capture->native_depth + 2 * (size_t)capture->python_depth;
    uint64_t mixed = 0;
    for (size_t i = 0; i < words; i++)
        mixed = (mixed << 13 | mixed >> 51) + capture->key[i];
    capture->hash = hash_word(mixed);
    capture->key_bytes = words * sizeof *capture->key;

    struct stack *stack =
        atomic_load_explicit(&recent[capture->hash % RECENT_SLOTS], memory_order_acquire);
    if (stack && stack->native_depth == capture->native_depth &&
        stack->python_depth == capture->python_depth &&
        !memcmp(stack->addresses, capture->key, capture->key_bytes))
        return stack;
    return intern(capture);
}

__attribute__((noinline)) static struct stack *reuse_native(struct stack *known)
{
    struct capture capture;
    capture.native_depth = known->native_depth;
    add_python(&capture);
    if (capture.python_depth == known->python_depth &&
        !memcmp(&capture.key[known->native_depth], &known->addresses[known->native_depth],
                known->python_depth * sizeof(struct python_position)))
        return known;
    memcpy(capture.key, known->addresses, known->native_depth * sizeof *capture.key);
    return look_up(&capture);
}

__attribute__((noinline)) static struct stack *unwind_from(uintptr_t innermost)
{
    struct capture capture;
    int most = (int)stack_kept_depth + INNER_FRAMES, own = 0;
    int depth = unwind_backtrace((void **)capture.key, most + OWN_FRAMES);
    while (own < depth && capture.key[own] != innermost)
        own++;
    own = own < depth ? own : 0;
    depth = depth - own < most ? depth - own : most;
    capture.native_depth = depth > 0 ? (unsigned)depth : 0;
    memmove(capture.key, capture.key + own, capture.native_depth * sizeof *capture.key);
    add_python(&capture);
    return look_up(&capture);
}

/* The same addresses may now be other code. Sites still point to the old stacks. */
__attribute__((noinline)) static void forget_addresses(void)
{
    unwind_forget();
    shortcut_forget();
    pthread_mutex_lock(&table_lock);
    while (table) {
        struct stack *stack = table;
        HASH_DELETE(hh, table, stack);
        stack->hh.next = retired;
        retired = stack;
    }
    for (unsigned i = 0; i < RECENT_SLOTS; i++)
        recent[i] = NULL;
    pthread_mutex_unlock(&table_lock);
}

__attribute__((noinline)) struct stack *stack_capture_now(void)
{
    if (modules_any_gone())
        forget_addresses();
    const uintptr_t *first_slot = (const uintptr_t *)__builtin_frame_address(0) + 1;
    struct stack *stack = shortcut_find(first_slot);
    if (stack)
        return python_is_attached() ? reuse_native(stack) : stack;
    stack = unwind_from((uintptr_t)__builtin_return_address(0));
    shortcut_note_miss(first_slot, stack);
    return stack;
}
