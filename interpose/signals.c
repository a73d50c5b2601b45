#include "interpose/signals.h"

#include "interpose/notice.h"
#include "interpose/options.h"
#include "interpose/reporting.h"
#include "interpose/session.h"
#include "interpose/thread.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <unistd.h>

typedef void handler(int number, siginfo_t *info, void *context);

static const int faults[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};

static sem_t requests;
static pid_t owner;

static bool is_handled_by(int number, handler *function)
{
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_sigaction == function;
}

static void restore_default(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static void report_and_end(int number, const siginfo_t *info)
{
    static atomic_int state; /* 0, then 1 while the report is written, then 2 */
    int untouched = 0;
    /* After vfork or a raw clone no fork handler has run. */
    bool is_ours = !session_is_forked && getpid() == owner;
    if (is_ours && atomic_compare_exchange_strong(&state, &untouched, 1)) {
        reporting_write_all(ENDED_BY_SIGNAL, number);
        state = 2;
    }
    for (int waited = 0; is_ours && state == 1 && waited < 1000; waited++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    restore_default(number);
    /* A faulting instruction runs again, so the core file is the one that there would have been. */
    bool recurs = info && info->si_code > 0 && (number == SIGSEGV || number == SIGBUS);
    if (!recurs)
        (void)raise(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    /* A handler that chains to this one may not pass info on. */
    report_and_end(number, is_handled_by(number, on_fault) ? info : NULL);
}

static void on_interruption(int number, siginfo_t *info, void *context)
{
    (void)info;
    (void)context;
    int saved = errno;
    /* A handler that chains to its predecessor does not expect that to end the program. */
    if (is_handled_by(number, on_interruption))
        report_and_end(number, NULL);
    errno = saved;
}

static void on_request(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    (void)context;
    int saved = errno;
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

/* A thread, because the signal may come while its receiver holds the books. */
static void listen_for_requests(int number)
{
    sigset_t all, before;
    pthread_t thread;
    sem_init(&requests, 0, 0);
    if (!take_if_default(number, on_request)) {
        notice("CUDAPOOL_SIGNAL is not in use: the program handles or ignores signal %d", number);
        return;
    }
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, serve_requests, NULL))
        notice("CUDAPOOL_SIGNAL is not in use: its thread could not be started");
    else
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Without one, an overflow of the main stack would leave no report. */
static void add_signal_stack(void)
{
    static alignas(16) char memory[1 << 20];
    stack_t stack;
    if (thread_id() == getpid() && !sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL);
}

void signals_install(void)
{
    if (options.mode == MODE_OFF)
        return;
    owner = getpid();
    if (options.signal)
        listen_for_requests((int)options.signal);
    if (!*options.report && !*options.json && !*options.trace)
        return;
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (take_if_default(faults[i], on_fault) && faults[i] == SIGSEGV)
            add_signal_stack();
    /* A container's first process ignores these by default. */
    for (size_t i = 0; owner != 1 && i < sizeof interruptions / sizeof *interruptions; i++)
        take_if_default(interruptions[i], on_interruption);
}

void signals_remove(void)
{
    for (int number = 1; number < NSIG; number++)
        if (is_handled_by(number, on_fault) || is_handled_by(number, on_interruption) ||
            is_handled_by(number, on_request))
            restore_default(number);
}
