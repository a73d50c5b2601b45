#include "interpose/session/session.h"

#include "interpose/base/options.h"
#include "interpose/base/thread.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/elf_symbols.h"
#include "interpose/driver/loader.h"
#include "interpose/driver/sanitizer.h"
#include "interpose/session/collect.h"
#include "interpose/session/mailbox.h"
#include "interpose/session/paths.h"
#include "interpose/session/record.h"
#include "interpose/session/reporting.h"
#include "interpose/session/signals.h"
#include "report/io/log.h"
#include "tracker/stacks/capture.h"
#include "tracker/stacks/guard.h"
#include "tracker/stacks/unwind.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void complain(const char *line)
{
    log_warning("%s", line);
}

static void read_options(void)
{
    options_read(complain);
}

void session_read_options(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_options);
}

/* The loader's lock is held while a library's constructor runs, and a constructor may use CUDA.
 * So no thread may wait for another that is using the loader: each does that work itself, and the
 * first to finish publishes it. */
NOINLINE bool session_prepare(const void *found, bool may_load)
{
    static atomic_bool is_prepared;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (is_prepared)
        return true;
    struct driver bound;
    if (!driver_bind(&bound, found, may_load))
        return false;
    session_read_options();
    if (options.mode != MODE_OFF)
        unwind_load(loader_dlsym, options.stack_depth > 0);
    loader_clear_error();
    pthread_mutex_lock(&lock);
    if (!is_prepared)
        driver = bound;
    is_prepared = true;
    pthread_mutex_unlock(&lock);
    return true;
}

static void note_exit(void)
{
    process_is_exiting = true;
}

static bool on_stack_miss(void)
{
    collect_if_due();
    return this_thread.in_observer;
}

static void note_unknown_python(const char *version)
{
    char number[16] = "";
    (void)sscanf(version, "%15s", number);
    log_remember("stacks have no Python lines: Python %s is a debug build, or a version that this "
                 "library does not know",
                 number);
}

static void begin(void)
{
    process_start_ms = process_time_ms();
    stack_configure((unsigned)options.stack_depth, on_stack_miss);
    guard_enter();
    const char *unknown_python = python_attach(objects_find);
    sanitizer_detect();
    guard_leave();
    if (unknown_python && options.stack_depth)
        note_unknown_python(unknown_python);
    reporting_begin();
    signals_install();
    (void)atexit(note_exit);
    process_is_tracked = true;
}

NOINLINE void session_begin_now(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, begin);
}

static void in_child(void)
{
    guard_in_child();
    if (!process_is_tracked)
        return;
    process_is_forked = true;
    stack_stop();
    signals_remove();
    paths_drop_claims();
    record_drop_in_child();
    mailbox_drop_in_child();
}

static void flush_unless_busy(FILE *stream)
{
    if (!ftrylockfile(stream)) {
        (void)fflush(stream);
        funlockfile(stream);
    }
}

/* Registered before the loader's own handler, so it runs after every destructor. */
static void at_very_end(int status, void *unused)
{
    (void)unused;
    if (!process_is_tracked || process_is_forked)
        return;
    /* Or the report would land in the middle of the program's buffered output. */
    flush_unless_busy(stdout);
    flush_unless_busy(stderr);
    bool leaked = reporting_write_all(ENDED_BY_EXIT, 0);
    /* glibc lets a handler call exit: it runs the remaining handlers, with the new status. */
    if (leaked && (status & 0xff) == 0 && options.leak_exit_code)
        exit((int)options.leak_exit_code);
}

static void write_help(void)
{
    char buffer[4096];
    struct writer out = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                         .escape = ESCAPE_TERMINAL};
    session_read_options();
    options_write_help(&out);
    writer_flush(&out);
}

__attribute__((constructor)) static void on_load(void)
{
    int saved = errno;
    paths_note_start();
    /* This reaches our dlclose only if the program's calls will. */
    void *program = loader_reopen(NULL);
    if (program)
        dlclose(program);
    modules_note_startup();
    pthread_atfork(guard_before_fork, guard_in_parent, in_child);
    on_exit(at_very_end, NULL);
    int request = (int)options_peek("CUDAPOOL_SIGNAL");
    if (request && options_peek("CUDAPOOL_MODE") != MODE_OFF)
        signals_disarm_request(request);
    if (options_peek("CUDAPOOL_HELP"))
        write_help();
    errno = saved;
}
