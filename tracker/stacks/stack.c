#include "tracker/stacks/stack.h"

#include <pthread.h>

struct stack stack_none;

static struct stack *table;
static atomic_size_t table_count;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

size_t stack_count(void)
{
    return table_count;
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

static bool describe(const struct raw_stack *capture, struct stack *stack, unsigned index)
{
    const struct stack *outer = capture->outer;
    unsigned own_depth = stack->python_depth - (outer ? outer->python_depth : 0);
    struct python_frame *frame = &stack->python[index];
    if (!outer || index < own_depth)
        return python_describe(&positions_of(stack)[index], frame);
    /* Another thread's code objects may be gone. */
    const struct python_frame *known = &outer->python[index - own_depth];
    *frame = (struct python_frame){strdup(known->function), strdup(known->file), known->line};
    return frame->function && frame->file;
}

static struct stack *create(const struct raw_stack *capture)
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
        if (!describe(capture, stack, i)) {
            destroy(stack);
            return NULL;
        }
    return stack;
}

/* Finds the captured stack, or adds fresh (which may be NULL) in its place, and holds it. */
static struct stack *find_or_add(const struct raw_stack *capture, struct stack *fresh)
{
    struct stack *stack;
    uint64_t mixed = 0;
    for (size_t i = 0; i < capture->key_bytes / sizeof *capture->key; i++)
        mixed = hash_extend(mixed, capture->key[i]);
    unsigned hash = (unsigned)mixed;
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

struct stack *stack_intern(struct raw_stack *capture)
{
    uintptr_t *end = capture->key + capture->native_depth + 2 * (size_t)capture->python_depth;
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
