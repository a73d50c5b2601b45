#include "interpose/session/signals.h"

#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/base/thread.h"
#include "interpose/session/record.h"
#include "interpose/session/reporting.h"
#include "report/io/log.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <unistd.h>

typedef void handler(int number, siginfo_t *info, void *context);

static const int faults[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};

/* Nothing else sends this one, unlike SIGALRM. */
enum { DEADLINE_SIGNAL = SIGSTKFLT, DEADLINE_SECONDS = 5 };

static sem_t requests;
static _Atomic pid_t owner; /* set once the session has begun */

/* The first ending wins: a fatal signal, or else an exit with this status. */
static atomic_int ending_thread, fatal_signal, exit_status;

static bool is_handled_by(int number, handler *function)
{
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_sigaction == function;
}

static void restore_default(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static void unblock(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
}

static void abandon_report(int number)
{
    (void)number;
    if (fatal_signal) {
        restore_default(fatal_signal);
        unblock(fatal_signal);
        (void)raise(fatal_signal);
    }
    /* A container's first process outlives that, but its threads have been stopped. */
    syscall(SYS_exit_group, fatal_signal ? 128 + fatal_signal : exit_status);
}

/* A report that hangs or crashes still ends in the first signal. That one cannot itself be the
 * timer's: it stays blocked, because timeout and others send it twice. */
static void set_deadline(void)
{
    static const int escapes[] = {DEADLINE_SIGNAL, SIGSEGV, SIGBUS};
    for (size_t i = 0; i < sizeof escapes / sizeof *escapes; i++)
        if (escapes[i] != fatal_signal) {
            sigaction(escapes[i], &(struct sigaction){.sa_handler = abandon_report}, NULL);
            unblock(escapes[i]);
        }
    /* Before glibc 2.34 the wrappers are in librt. */
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = DEADLINE_SIGNAL};
    struct itimerspec when = {.it_value.tv_sec = DEADLINE_SECONDS};
    int timer;
    if (!syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer))
        syscall(SYS_timer_settime, timer, 0, &when, NULL);
}

/* After vfork or a raw clone no fork handler has run. */
static bool is_owner(void)
{
    return !process_is_forked && owner && getpid() == owner;
}

/* False if this thread is already ending the process. If another is, it never returns. */
static bool begin_ending(void)
{
    int first = 0;
    /* Or the report's own system calls could act on a cancellation. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    if (atomic_compare_exchange_strong(&ending_thread, &first, thread_id()))
        return true;
    while (first != thread_id())
        pause();
    return false;
}

static void report_and_end(int number, const siginfo_t *info, ucontext_t *context)
{
    if (is_owner() && begin_ending()) {
        fatal_signal = number;
        set_deadline();
        reporting_write_all(ENDED_BY_SIGNAL, number);
        /* Another that came meanwhile would be delivered first, if its number is lower. */
        for (int other = 1; other < SIGRTMIN; other++)
            if (other != number && other != DEADLINE_SIGNAL)
                sigaction(other, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    }
    restore_default(number);
    /* After sigsuspend or ppoll, the mask that comes back may block it. */
    if (context)
        sigdelset(&context->uc_sigmask, number);
    /* A faulting instruction runs again, so the core file is the one that there would have been. */
    bool recurs = info && info->si_code > 0 && (number == SIGSEGV || number == SIGBUS);
    if (!recurs)
        (void)raise(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    /* A handler that chains to this one may not pass info on. */
    if (!is_handled_by(number, on_fault)) {
        report_and_end(number, NULL, NULL);
        return;
    }
    /* A container's first process ignores one that was sent, though its own abort goes on. */
    bool is_ignored =
        getpid() == 1 && info->si_code <= 0 && !(number == SIGABRT && info->si_pid == 1);
    if (!is_ignored)
        report_and_end(number, info, context);
}

static void on_interruption(int number, siginfo_t *info, void *context)
{
    (void)info;
    int saved = errno;
    /* A handler that chains to its predecessor does not expect that to end the program. */
    if (is_handled_by(number, on_interruption))
        report_and_end(number, NULL, context);
    errno = saved;
}

static void on_request(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    (void)context;
    int saved = errno;
    if (is_owner())
        sem_post(&requests);
    errno = saved;
}

static bool take_if_default(int number, handler *function)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) || action.sa_handler != SIG_DFL)
        return false;
    action = (struct sigaction){.sa_sigaction = function,
                                .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    return !sigaction(number, &action, NULL);
}

static void *serve_requests(void *unused)
{
    for (;;)
        if (!sem_wait(&requests))
            reporting_write_all(ENDED_BY_REQUEST, 0);
    return unused;
}

/* A thread, because the signal may come while its receiver holds the lock. */
static void listen_for_requests(int number)
{
    if (!is_handled_by(number, on_request) && !take_if_default(number, on_request)) {
        log_warning("CUDAPOOL_SIGNAL is not in use: the program handles or ignores signal %d",
                    number);
    } else if (!thread_start(serve_requests)) {
        log_warning("CUDAPOOL_SIGNAL is not in use: its thread could not be started");
    }
}

/* Without one, an overflow of the main stack would leave no report. */
static void add_signal_stack(void)
{
    static alignas(16) char memory[1 << 20];
    stack_t stack;
    if (thread_id() == getpid() && !sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL);
}

void signals_disarm_request(int number)
{
    take_if_default(number, on_request);
}

static void take_if_fatal(int number)
{
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (number == faults[i])
            take_if_default(number, on_fault);
    /* A container's first process ignores these by default. */
    for (size_t i = 0; owner != 1 && i < sizeof interruptions / sizeof *interruptions; i++)
        if (number == interruptions[i])
            take_if_default(number, on_interruption);
}

void signals_install(void)
{
    if (options.mode == MODE_OFF)
        return;
    sem_init(&requests, 0, 0);
    owner = getpid();
    if (options.signal)
        listen_for_requests((int)options.signal);
    for (int number = 1; number < SIGRTMIN && reporting_is_wanted(); number++)
        take_if_fatal(number);
    if (is_handled_by(SIGSEGV, on_fault))
        add_signal_stack();
}

void signals_before_raise(int number)
{
    if (is_owner() && !ending_thread && reporting_is_wanted())
        take_if_fatal(number);
}

bool signals_may_report(void)
{
    return is_owner() && reporting_is_wanted() && !reporting_has_ended();
}

int signals_report_exit(enum ending ending, int status)
{
    if (!signals_may_report())
        return status;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (!begin_ending())
        return status;
    exit_status = status;
    set_deadline();
    bool fails_gate = reporting_write_all(ending, DEADLINE_SIGNAL);
    /* Under `cudapool run` the command is the gate, and a worker's parent need not see a failure.
     */
    return fails_gate && !record_is_kept() && (status & 0xff) == 0 ? (int)options.leak_exit_code
                                                                   : status;
}

void signals_remove(void)
{
    for (int number = 1; number < NSIG; number++)
        if (is_handled_by(number, on_fault) || is_handled_by(number, on_interruption))
            restore_default(number);
}
