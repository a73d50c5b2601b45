#include "tracker/shortcut.h"

#include "tracker/unwind.h"

#include <stdatomic.h>

enum {
    BUCKETS = 4096,
    MISSES_BEFORE_LEARNING = 8, /* learning costs about as much as this many unwinds */
    MOST_IN_BUCKET = 24,
    MOST_SHORTCUTS = 8192,
    SAVED_REGISTERS = 6
};

#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))

struct shortcut {
    struct shortcut *next, *next_retired;
    const uintptr_t *first_slot;
    struct stack *stack;
    unsigned count;
    struct check {
        const uintptr_t *slot;
        uintptr_t value;
    } checks[];
};

static struct bucket {
    struct shortcut *_Atomic shortcuts;
    atomic_uint misses;
} buckets[BUCKETS];

static struct bucket *bucket_of(const uintptr_t *first_slot)
{
    return &buckets[hash_word((uintptr_t)first_slot) % BUCKETS];
}

/* In order, so that each place is read only once the frames below it have vouched for it. */
UNSANITIZED static bool matches(const struct shortcut *shortcut)
{
    for (unsigned i = 0; i < shortcut->count; i++)
        if (*shortcut->checks[i].slot != shortcut->checks[i].value)
            return false;
    return true;
}

struct stack *shortcut_find(const uintptr_t *first_slot)
{
    const struct shortcut *shortcut =
        atomic_load_explicit(&bucket_of(first_slot)->shortcuts, memory_order_acquire);
    while (shortcut && !(shortcut->first_slot == first_slot && matches(shortcut)))
        shortcut = shortcut->next;
    return shortcut ? shortcut->stack : NULL;
}

struct lesson {
    struct shortcut *shortcut;
    unsigned depth;
    struct unwind_frame inner;           /* the frame before this one */
    const uintptr_t *frame_pointer_slot; /* where its frame pointer is saved; NULL if unknown */
};

/* Among the registers that a function pushes below its return address. */
UNSANITIZED static const uintptr_t *find_saved(const uintptr_t *return_slot,
                                               const uintptr_t *lowest, uintptr_t value)
{
    for (int i = 1; i <= SAVED_REGISTERS && return_slot - i >= lowest; i++)
        if (return_slot[-i] == value)
            return return_slot - i;
    return NULL;
}

static bool add_frame(const struct unwind_frame *frame, void *data)
{
    struct lesson *lesson = data;
    struct shortcut *shortcut = lesson->shortcut;
    /* x86-64's call instruction leaves the return address just below the caller's frame. */
    const uintptr_t *slot = (const uintptr_t *)frame->stack_pointer - 1;
    struct unwind_frame inner = lesson->inner;
    lesson->inner = *frame;
    if (!lesson->depth && slot < shortcut->first_slot)
        return true;
    if (frame->stack_pointer <= inner.stack_pointer ||
        frame->address != shortcut->stack->addresses[lesson->depth])
        return false;
    /* A frame that uses alloca has no fixed size, and its frame pointer says where it ends. */
    if (lesson->depth && inner.frame_pointer >= inner.stack_pointer &&
        inner.frame_pointer < frame->stack_pointer) {
        if (!lesson->frame_pointer_slot)
            return false;
        shortcut->checks[shortcut->count++] =
            (struct check){lesson->frame_pointer_slot, inner.frame_pointer};
    }
    if (frame->frame_pointer != inner.frame_pointer)
        lesson->frame_pointer_slot =
            find_saved(slot, (const uintptr_t *)inner.stack_pointer, frame->frame_pointer);
    shortcut->checks[shortcut->count++] = (struct check){slot, frame->address};
    return ++lesson->depth < shortcut->stack->native_depth;
}

static void learn(struct bucket *bucket, const uintptr_t *first_slot, struct stack *stack)
{
    struct shortcut *shortcut =
        malloc(sizeof *shortcut + 2 * sizeof(struct check) * stack->native_depth);
    if (!shortcut)
        return;
    *shortcut = (struct shortcut){.first_slot = first_slot, .stack = stack};
    struct lesson lesson = {.shortcut = shortcut};
    unwind_walk(add_frame, &lesson);
    /* A signal frame, for one, keeps its return address elsewhere. */
    if (lesson.depth < stack->native_depth || !matches(shortcut)) {
        free(shortcut);
        return;
    }
    shortcut->next = bucket->shortcuts;
    while (!atomic_compare_exchange_weak(&bucket->shortcuts, &shortcut->next, shortcut))
        ;
}

void shortcut_note_miss(const uintptr_t *first_slot, struct stack *stack)
{
#if defined(__x86_64__)
    const bool can_learn = true;
#else
    const bool can_learn = false; /* nothing fixes where a function saves its link register */
#endif
    static atomic_uint attempts;
    struct bucket *bucket = bucket_of(first_slot);
    if (!can_learn || !stack->native_depth || attempts >= MOST_SHORTCUTS ||
        bucket->misses >= MOST_IN_BUCKET * MISSES_BEFORE_LEARNING ||
        ++bucket->misses % MISSES_BEFORE_LEARNING)
        return;
    attempts++;
    learn(bucket, first_slot, stack);
}

void shortcut_forget(void)
{
    /* Another thread may still be reading them. */
    static struct shortcut *_Atomic retired;
    for (struct bucket *bucket = buckets; bucket < buckets + BUCKETS; bucket++) {
        bucket->misses = 0;
        for (struct shortcut *shortcut = atomic_exchange(&bucket->shortcuts, NULL); shortcut;
             shortcut = shortcut->next)
            shortcut->next_retired = atomic_exchange(&retired, shortcut);
    }
}
