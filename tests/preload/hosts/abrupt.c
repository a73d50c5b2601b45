/* Endings that run no exit handler. Each holds one block of 1,000. */
#include "../programs/device.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static CUdeviceptr block;

static void hold_a_block(void)
{
    use_gpu(0);
    block = allocate(1000);
}

static void free_the_block(void)
{
    MUST(cuMemFree(block));
}

/* Arguments: the function, its status, and how many threads allocate meanwhile. */
SCENARIO(leave)
{
    int status = (int)number_in(arguments[1]);
    hold_a_block();
    start_load((int)number_in(arguments[2]));
    if (argument_is(0, "tidy_quick_exit"))
        MUST(at_quick_exit(free_the_block));
    if (argument_is(0, "_exit"))
        _exit(status);
    if (argument_is(0, "_Exit"))
        _Exit(status);
    quick_exit(status);
}

static void leave_at_once(int number)
{
    _exit(number);
}

/* The signal is likely to land inside the library. */
SCENARIO(leave_from_handler)
{
    hold_a_block();
    signal(SIGALRM, leave_at_once);
    ualarm(20000, 0);
    for (;;)
        MUST(cuMemFree(allocate(KIB)));
}

/* The shell ends with 3, or with 4 if it got our environment. */
SCENARIO(replace)
{
    static char script[] = "exit ${GIVEN:-3}";
    char *words[] = {"sh", "-c", script, NULL}, *given[] = {"GIVEN=4", NULL};
    hold_a_block();
    unsetenv("LD_PRELOAD");
    if (argument_is(0, "execv"))
        execv("/bin/sh", words);
    if (argument_is(0, "execvp"))
        execvp("sh", words);
    if (argument_is(0, "execl"))
        execl("/bin/sh", "sh", "-c", script, NULL);
    if (argument_is(0, "execlp"))
        execlp("sh", "sh", "-c", script, NULL);
    if (argument_is(0, "execve"))
        execve("/bin/sh", words, given);
    if (argument_is(0, "execvpe"))
        execvpe("sh", words, given);
    if (argument_is(0, "execle"))
        execle("/bin/sh", "sh", "-c", script, NULL, given);
    fexecve(open("/bin/sh", O_RDONLY), words, given);
}

SCENARIO(fail_to_replace)
{
    hold_a_block();
    EQUAL(execlp(arguments[0], "x", NULL), -1);
    show("errno", errno);
    free_the_block();
}

SCENARIO(children_leave)
{
    hold_a_block();
    if (!fork())
        _exit(0);
    if (!vfork()) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(0);
    while (wait(NULL) > 0)
        ;
    free_the_block();
}

static bool uses_kill;

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    if (uses_kill)
        kill(getpid(), number);
    else
        raise(number);
}

/* Arguments: the signal, and "raise" or "kill". */
SCENARIO(handle_and_raise)
{
    uses_kill = argument_is(1, "kill");
    signal((int)number_in(arguments[0]), raise_again);
    hold_a_block();
    raise((int)number_in(arguments[0]));
    pause();
}

SCENARIO(early_request)
{
    raise(SIGUSR1);
    hold_a_block();
    if (!fork())
        _exit(raise(SIGUSR1));
    int status;
    wait(&status);
    EQUAL(status, 0);
}
