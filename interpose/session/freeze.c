#include "interpose/session/freeze.h"

#include "interpose/base/thread.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>

/* glibc's SIGSETXID, which it lets no thread block or wait for. Nor does its sigaction accept it,
 * hence the system call. */
enum { UNBLOCKABLE_SIGNAL = 33, KERNEL_SA_RESTORER = 0x04000000 };

enum { MAX_ROUNDS = 100, ROUND_NS = 1000000 };

/* Each entry lies on the stack of its thread. */
static struct stopped {
    int thread;
    struct stopped *next;
} * _Atomic stopped;

static atomic_int frozen;

__attribute__((no_sanitize("thread", "address"))) static void stay(void)
{
    struct stopped self = {(int)syscall(SYS_gettid), stopped};
    while (!atomic_compare_exchange_weak(&stopped, &self.next, &self))
        ;
    frozen++;
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

__attribute__((no_sanitize("thread", "address"))) bool freeze_has_stopped(int thread)
{
    for (const struct stopped *each = stopped; each; each = each->next)
        if (each->thread == thread)
            return true;
    return false;
}

static int number_in(const char *digits)
{
    int number = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        number = number * 10 + *digits - '0';
    return number;
}

/* Returns how many there are. */
static int signal_other_threads(int folder)
{
    alignas(struct dirent64) char entries[1024];
    int count = 0;
    lseek(folder, 0, SEEK_SET);
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int thread = number_in(entry->d_name);
            if (thread && thread != thread_id()) {
                syscall(SYS_tgkill, getpid(), thread, UNBLOCKABLE_SIGNAL);
                count++;
            }
            at += entry->d_reclen;
        }
    return count;
}

/* The restorer is copied from a handler that glibc installed: a debugger needs it to find the
 * thread's own frames in a core file. */
static bool install_handler(int model)
{
    struct {
        void (*handler)(void);
        unsigned long flags;
        void (*restorer)(void);
        uint64_t mask;
    } action;
    if (syscall(SYS_rt_sigaction, model, NULL, &action, sizeof action.mask))
        return false;
    action.handler = stay;
    action.flags = (action.flags & KERNEL_SA_RESTORER) | SA_ONSTACK;
    action.mask = UINT64_MAX;
    return !syscall(SYS_rt_sigaction, UNBLOCKABLE_SIGNAL, &action, NULL, sizeof action.mask);
}

void freeze_other_threads(int handled_signal)
{
    if (!install_handler(handled_signal))
        return;
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    bool are_frozen = false;
    for (int round = 0; !are_frozen && round < MAX_ROUNDS; round++) {
        if (round)
            nanosleep(&(struct timespec){.tv_nsec = ROUND_NS}, NULL);
        /* Counted first, because a thread can start another just before it stops. */
        int before = frozen;
        are_frozen = signal_other_threads(folder) <= before;
    }
    close(folder);
}
