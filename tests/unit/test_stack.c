/* Stack capture: against glibc's unwinder, under signals, and with sweeps. */
#include "tests/distinct.h"
#include "tests/unit/support.h"
#include "tracker/stacks/capture.h"
#include "tracker/stacks/guard.h"
#include "tracker/stacks/unwind.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

enum { DEPTH = 64, PATH_BITS = 16 };

static atomic_uint misses, handled, handled_wrongly;

static bool count_miss(void)
{
    misses++;
    return false;
}

/* Each bit of path chooses one of two call sites with equal frames. */
__attribute__((noinline)) static struct stack *capture_by(unsigned path, int bits)
{
    struct stack *stack;
    if (!bits) {
        DISTINCT(stack = stack_capture_now());
    } else if (path & 1) {
        DISTINCT(stack = capture_by(path >> 1, bits - 1));
    } else {
        DISTINCT(stack = capture_by(path >> 1, bits - 1));
    }
    return stack;
}

static int compare_unwinders(const void *one, const void *other)
{
    uintptr_t expected[DEPTH];
    unsigned depth = (unsigned)backtrace((void **)expected, DEPTH);
    const struct stack *stack = stack_capture_now();
    /* They differ in this function's own frame, and a sanitizer adds one below it. */
    unsigned outer = stack->native_depth - 1;
    assert_in_range(depth - outer, 1, 2);
    assert_memory_equal(stack->addresses + 1, expected + depth - outer, outer * sizeof *expected);
    return *(const char *)one - *(const char *)other;
}

TEST(stacks_through_libc_equal_those_of_its_own_unwinder)
{
    char text[] = "the quick brown fox jumps over the lazy dog";
    qsort(text, sizeof text, 1, compare_unwinders);
}

TEST(a_thousand_stacks_from_one_frame_are_each_unwound_once)
{
    static struct stack *stacks[1000];
    unsigned before = misses;
    for (volatile unsigned i = 0; i < 3 * COUNT(stacks); i++) {
        struct stack *stack = capture_by(i % COUNT(stacks), PATH_BITS);
        if (i >= COUNT(stacks))
            assert_ptr_equal(stack, stacks[i % COUNT(stacks)]);
        stacks[i % COUNT(stacks)] = stack;
    }
    assert_int_equal(misses - before, COUNT(stacks));
}

static void on_alarm(int number)
{
    (void)number;
    handled_wrongly += capture_by(handled++, PATH_BITS)->native_depth <= PATH_BITS;
}

TEST(a_signal_handler_can_capture_within_a_capture)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    for (volatile unsigned i = 0; handled < 300; i++) {
        if (i % 256 == 0)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5}, NULL);
        assert_true(capture_by(i % 64 ? 0 : i / 64, PATH_BITS)->native_depth > PATH_BITS);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    assert_int_equal(handled_wrongly, 0);
}

static void *make_stacks(void *unused)
{
    (void)unused;
    struct stack *last = NULL;
    for (volatile unsigned path = 0; path < 100; path++)
        last = capture_by(path, PATH_BITS);
    return last;
}

static size_t count_after_sweep(void)
{
    guard_enter();
    stack_sweep();
    guard_leave();
    return stack_count();
}

TEST(stacks_of_an_ended_thread_last_only_while_marked)
{
    count_after_sweep();
    size_t held = count_after_sweep();
    pthread_t thread;
    void *last;
    assert_int_equal(pthread_create(&thread, NULL, make_stacks, NULL), 0);
    assert_int_equal(pthread_join(thread, &last), 0);
    assert_int_equal(count_after_sweep(), held + 100);
    stack_mark(last);
    assert_int_equal(count_after_sweep(), held + 1);
    assert_int_equal(count_after_sweep(), held);
}

int main(void)
{
    unwind_load(dlsym, true);
    stack_configure(DEPTH, count_miss);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_through_libc_equal_those_of_its_own_unwinder),
        cmocka_unit_test(a_thousand_stacks_from_one_frame_are_each_unwound_once),
        cmocka_unit_test(a_signal_handler_can_capture_within_a_capture),
        cmocka_unit_test(stacks_of_an_ended_thread_last_only_while_marked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
