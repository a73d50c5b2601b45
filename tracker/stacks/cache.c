#include "tracker/stacks/cache.h"

#include "tracker/stacks/guard.h"

#include <pthread.h>

enum { FIRST_SLOTS = 64, MAX_ENTRIES = 1 << 14 };

/* The last read never matches, which spares the loop a test. */
static const uintptr_t end_word;

/* An entry of a hash table with linear probing. */
struct branch {
    const void *from; /* the read that differed, a native stack, or NULL at the first frame */
    uintptr_t value;
    struct stack *stack;       /* NULL if the slot is empty */
    struct unwind_read *reads; /* from where it leaves an older one; the last is of end_word */
};

static __thread struct {
    struct branch *branches;
    uint64_t generation; /* 0 if there is no table, or it is due to be replaced */
    unsigned mask, count;
} own;

static pthread_key_t exit_key;
static bool has_exit_key;

static inline struct branch *branch_for(const void *from, uintptr_t value)
{
    uint64_t hash = (value ^ (uintptr_t)from << 17) * 0x9e3779b97f4a7c15ULL >> 44;
    for (;; hash++) {
        struct branch *branch = &own.branches[hash & own.mask];
        if ((branch->value == value && branch->from == from) || !branch->stack)
            return branch;
    }
}

/* In order, so that each place is read only once the frames below it have vouched for it. */
__attribute__((no_sanitize("address", "thread"))) struct stack *
stack_cache_find(const void *frame, uint64_t generation)
{
    if (generation != own.generation)
        return NULL;
    const struct branch *branch = branch_for(NULL, (uintptr_t)frame);
    while (branch->stack) {
        const struct unwind_read *read = branch->reads;
        while (*read->slot == read->value)
            read++;
        if (read->slot == &end_word)
            return branch->stack;
        branch = branch_for(read, *read->slot);
    }
    return NULL;
}

struct stack *stack_cache_find_variant(const struct stack *native, uint64_t hash)
{
    return branch_for(native, hash)->stack;
}

static void release(struct stack *stack)
{
    stack_mark(stack);
    stack->holders--;
}

static void forget_all(void)
{
    for (unsigned i = 0; own.branches && i <= own.mask; i++)
        if (own.branches[i].stack) {
            release(own.branches[i].stack);
            free(own.branches[i].reads);
        }
    free(own.branches);
    memset(&own, 0, sizeof own);
}

static void at_thread_exit(void *unused)
{
    (void)unused;
    guard_enter();
    forget_all();
    guard_leave();
}

void stack_cache_prepare(void)
{
    has_exit_key = !pthread_key_create(&exit_key, at_thread_exit);
}

static bool resize(unsigned slots)
{
    struct branch *old = own.branches, *fresh = calloc(slots, sizeof *fresh);
    if (!fresh)
        return false;
    unsigned old_slots = old ? own.mask + 1 : 0;
    own.branches = fresh;
    own.mask = slots - 1;
    for (unsigned i = 0; i < old_slots; i++)
        if (old[i].stack)
            *branch_for(old[i].from, old[i].value) = old[i];
    free(old);
    return true;
}

bool stack_cache_is_current(uint64_t generation)
{
    return generation == own.generation;
}

void stack_cache_renew(uint64_t generation)
{
    if (stack_cache_is_current(generation))
        return;
    forget_all();
    if (!resize(FIRST_SLOTS))
        return;
    own.generation = generation;
    if (has_exit_key)
        (void)pthread_setspecific(exit_key, &own);
}

/* False if the branch is taken. Without host memory, the stack stays held for good. */
static bool add(const void *from, uintptr_t value, const struct unwind_read *reads, size_t count,
                struct stack *stack)
{
    if (2 * own.count > own.mask && !resize(2 * (own.mask + 1)))
        return true;
    struct branch *branch = branch_for(from, value);
    if (branch->stack)
        return false;
    struct unwind_read *copy = malloc((count + 1) * sizeof *copy);
    if (!copy)
        return true;
    for (size_t i = 0; i < count; i++)
        copy[i] = reads[i];
    copy[count] = (struct unwind_read){&end_word, end_word + 1};
    *branch = (struct branch){from, value, stack, copy};
    if (++own.count == MAX_ENTRIES)
        own.generation = 0;
    return true;
}

/* Under a key that no search uses. */
static void hold_once(struct stack *stack)
{
    if (!add(&own, (uintptr_t)stack, NULL, 0, stack))
        release(stack);
}

void stack_cache_add_variant(const struct stack *native, uint64_t hash, struct stack *stack)
{
    if (!add(native, hash, NULL, 0, stack))
        hold_once(stack);
}

void stack_cache_add(const void *frame, const struct unwind_read *reads, unsigned count,
                     struct stack *stack)
{
    const struct unwind_read *end = reads + count, *from = NULL;
    uintptr_t value = (uintptr_t)frame;
    if (!count) {
        hold_once(stack);
        return;
    }
    for (const struct branch *older; (older = branch_for(from, value))->stack;) {
        from = older->reads;
        while (reads < end && from->slot == reads->slot && from->value == reads->value) {
            from++;
            reads++;
        }
        if (reads == end || from->slot != reads->slot) {
            /* Generated code has been replaced, so the next capture starts afresh. */
            hold_once(stack);
            own.generation = 0;
            return;
        }
        value = reads++->value;
    }
    add(from, value, reads, (size_t)(end - reads), stack);
}
