#include "tests/unit/support.h"

static struct kept {
    struct kept *next;
    void *memory;
} *volatile all_kept;

void *keep(size_t size)
{
    struct kept *kept = malloc(sizeof *kept);
    assert_non_null(kept);
    *kept = (struct kept){all_kept, calloc(1, size)};
    all_kept = kept;
    assert_non_null(kept->memory);
    return kept->memory;
}

FILE *stream_of(const char *bytes, size_t count)
{
    FILE *file = fmemopen((void *)bytes, count, "r");
    assert_non_null(file);
    return file;
}

/* Volatile, because the compiler takes malloc to change no variable of ours. */
static volatile unsigned countdown;

void host_failure_arm(unsigned nth)
{
    countdown = nth;
}

bool host_failure_disarm(void)
{
    bool was_reached = !countdown;
    countdown = 0;
    return was_reached;
}

#define WRAP(name, parameters, arguments)                                  \
    void *__real_##name parameters, *__wrap_##name parameters;             \
    __attribute__((used)) void *__wrap_##name parameters                   \
    {                                                                      \
        return countdown && !--countdown ? NULL : __real_##name arguments; \
    }

// NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
// NOLINTEND(bugprone-macro-parentheses)
