/* The C library's ways to end a process without running its exit handlers. Each reports, then
 * forwards. All are called from signal handlers and after vfork. */
#include "interpose/base/compiler.h"
#include "interpose/driver/loader.h"
#include "interpose/session/reporting.h"
#include "interpose/session/signals.h"
#include "report/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORWARDED(CALL) \
    CALL(_exit) CALL(quick_exit) CALL(raise) CALL(kill) CALL(execve) CALL(execvpe) CALL(fexecve)

#define DECLARE_NEXT(name) static void *next_##name;
FORWARDED(DECLARE_NEXT)
#define NEXT(name) ((__typeof__(name) *)loader_next(#name, &next_##name))

static _Atomic int quick_status;

/* ---- Exits ---- */

__attribute__((noreturn)) static void report_and_exit(enum ending ending, int status)
{
    NEXT(_exit)(signals_report_exit(ending, status));
    __builtin_unreachable();
}

EXPORT void _exit(int status)
{
    report_and_exit(ENDED_BY_IMMEDIATE_EXIT, status);
}

EXPORT void _Exit(int status)
{
    report_and_exit(ENDED_BY_IMMEDIATE_EXIT, status);
}

EXPORT void quick_exit(int status)
{
    quick_status = status;
    NEXT(quick_exit)(status);
    __builtin_unreachable();
}

/* Registered first, so it runs after the program's handlers, which may free. */
static void at_end_of_quick_exit(void)
{
    if (signals_may_report())
        report_and_exit(ENDED_BY_QUICK_EXIT, quick_status);
}

__attribute__((constructor)) static void find_forwarded(void)
{
#define FIND_NEXT(name) (void)NEXT(name);
    FORWARDED(FIND_NEXT)
    (void)at_quick_exit(at_end_of_quick_exit);
}

/* ---- Signals to itself ---- */

EXPORT int raise(int number)
{
    signals_before_raise(number);
    return NEXT(raise)(number);
}

EXPORT int kill(pid_t pid, int number)
{
    if (!pid || pid == getpid() || pid == -getpgrp())
        signals_before_raise(number);
    return NEXT(kill)(pid, number);
}

/* ---- exec ---- */

static bool is_program(const char *path)
{
    struct stat file;
    return !stat(path, &file) && S_ISREG(file.st_mode) &&
           !faccessat(AT_FDCWD, path, X_OK, AT_EACCESS);
}

NOINLINE static bool is_on_path(const char *name)
{
    const char *folders = getenv("PATH") ?: "/bin:/usr/bin";
    if (strchr(name, '/'))
        return is_program(name);
    for (size_t length;; folders += length + 1) {
        char path[PATH_MAX];
        struct writer writer = writer_for_string(path, sizeof path);
        put_bytes(&writer, folders, length = strcspn(folders, ":"));
        print(&writer, "%s%s", length ? "/" : "", name);
        if (is_program(path))
            return true;
        if (!folders[length])
            return false;
    }
}

/* Programs search for a file by trying exec, so only one that is likely to succeed reports. */
static bool report_before_exec(bool (*would_run)(const char *), const char *name)
{
    bool reports = signals_may_report() && (!would_run || would_run(name));
    if (reports)
        reporting_write_all(ENDED_BY_EXEC, 0);
    return reports;
}

static int after_failed_exec(bool has_reported, int result)
{
    int saved = errno;
    if (has_reported)
        reporting_resume();
    errno = saved;
    return result;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    bool has_reported = report_before_exec(is_program, path);
    return after_failed_exec(has_reported, NEXT(execve)(path, arguments, environment));
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    bool has_reported = report_before_exec(is_on_path, name);
    return after_failed_exec(has_reported, NEXT(execvpe)(name, arguments, environment));
}

EXPORT int fexecve(int descriptor, char *const arguments[], char *const environment[])
{
    bool has_reported = report_before_exec(NULL, NULL);
    return after_failed_exec(has_reported, NEXT(fexecve)(descriptor, arguments, environment));
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *name, char *const arguments[])
{
    return execvpe(name, arguments, environ);
}

static int exec_listed(__typeof__(execve) *exec, const char *name, const char *first, va_list rest,
                       bool lists_environment)
{
    size_t count = 0;
    va_list again;
    va_copy(again, rest);
    for (const char *argument = first; argument; argument = va_arg(again, const char *))
        count++;
    va_end(again);
    char **arguments = __builtin_alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(name, arguments, lists_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_LISTED(function, exec, lists_environment)                      \
    EXPORT int function(const char *name, const char *first, ...)             \
    {                                                                         \
        va_list rest;                                                         \
        va_start(rest, first);                                                \
        int result = exec_listed(exec, name, first, rest, lists_environment); \
        va_end(rest);                                                         \
        return result;                                                        \
    }

DEFINE_LISTED(execl, execve, false)
DEFINE_LISTED(execle, execve, true)
DEFINE_LISTED(execlp, execvpe, false)
