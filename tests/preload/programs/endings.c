/* Crashes, signals, and programs with handlers of their own. Each holds one block of 1,000. */
#include "device.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { HANDLED = 42 };

static void hold_a_block(void)
{
    use_gpu(0);
    allocate(1000);
}

static NOINLINE int recurse(const volatile char *outer)
{
    volatile char frame[256] = {*outer};
    return frame[0] ? recurse(frame) + frame[1] : 0;
}

static void *touch_forbidden_page(void *unused)
{
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    return unused;
}

SCENARIO(crash)
{
    hold_a_block();
    if (argument_is(0, "abort"))
        abort();
    if (argument_is(0, "segv"))
        touch_forbidden_page(NULL);
    if (argument_is(0, "segv_in_thread"))
        run_threads(1, touch_forbidden_page);
    if (argument_is(0, "overflow")) {
        /* The inherited limit may be infinite. */
        MUST(setrlimit(RLIMIT_STACK, &(struct rlimit){MIB, MIB}));
        show("depth", recurse("x"));
    }
    raise((int)number_in(arguments[0]));
}

/* Argument: how many threads allocate meanwhile. */
SCENARIO(await_signal)
{
    hold_a_block();
    start_load((int)number_in(arguments[0]));
    await_test();
}

/* The signal is likely to land inside the library. */
SCENARIO(allocate_forever)
{
    hold_a_block();
    show("ready", 0);
    for (;;)
        MUST(cuMemFree(allocate(KIB)));
}

static struct sigaction predecessor;
static volatile sig_atomic_t handled;

static void leave(int number)
{
    (void)number;
    _exit(HANDLED);
}

static void count_and_chain(int number, siginfo_t *info, void *context)
{
    handled++;
    if (predecessor.sa_flags & SA_SIGINFO)
        predecessor.sa_sigaction(number, info, context);
}

/* Arguments: the signal, and "before" or "after" the first CUDA call. */
SCENARIO(own_handler)
{
    int number = (int)number_in(arguments[0]);
    if (argument_is(1, "before"))
        signal(number, leave);
    hold_a_block();
    if (argument_is(1, "after"))
        signal(number, leave);
    raise(number);
}

SCENARIO(chaining_handler)
{
    struct sigaction action = {.sa_sigaction = count_and_chain, .sa_flags = SA_SIGINFO};
    hold_a_block();
    MUST(sigaction(SIGINT, &action, &predecessor));
    raise(SIGINT);
    EQUAL(handled, 1);
}

SCENARIO(ignored_signal)
{
    signal(SIGHUP, SIG_IGN);
    hold_a_block();
    raise(SIGHUP);
}
