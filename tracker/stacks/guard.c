#include "tracker/stacks/guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Each side gives up after a second or two: the host's fork handlers may hold a lock that a thread
 * inside needs, or need one that a waiting thread holds. */
enum { NAP_NS = 100000, MAX_NAPS = 10000 };

static atomic_uint threads_inside, threads_forking;

static __thread struct {
    unsigned depth, forks;
    unsigned char mask[_NSIG / 8]; /* the part of a sigset_t that is used; static TLS is scarce */
} self;

/* Not nanosleep, where the thread could be cancelled. */
static void nap(void)
{
    int saved = errno;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    errno = saved;
}

static void block_signals(void)
{
    /* The kernel ends a process that raises one of these while it is blocked. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    memcpy(self.mask, &before, sizeof self.mask);
}

void guard_enter(void)
{
    if (!self.depth)
        block_signals();
    if (self.depth++)
        return;
    threads_inside++;
    for (int naps = 0; threads_forking && !self.forks && naps < MAX_NAPS; naps++) {
        threads_inside--;
        nap();
        threads_inside++;
    }
}

void guard_leave(void)
{
    if (--self.depth)
        return;
    threads_inside--;
    sigset_t before;
    sigemptyset(&before);
    memcpy(&before, self.mask, sizeof self.mask);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void guard_before_fork(void)
{
    self.forks++;
    threads_forking++;
    for (int naps = 0; threads_inside > (self.depth > 0) && naps < MAX_NAPS; naps++)
        nap();
}

void guard_in_parent(void)
{
    threads_forking--;
    self.forks--;
}

void guard_in_child(void)
{
    threads_inside = self.depth > 0;
    threads_forking = self.forks = 0;
}
