/* Buffered, formatted output that is safe in a signal handler. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* How %s treats its text. Under both escapes, bytes that are not UTF-8 become the text \xNN. */
enum escape { ESCAPE_NONE, ESCAPE_TERMINAL, ESCAPE_JSON };

struct writer {
    char *buffer;
    size_t capacity, used;
    int descriptor; /* -1: the buffer is a string, and what does not fit is dropped */
    int error;      /* the errno of the first failed write */
    enum escape escape;
    int patience_ms; /* for a reader that takes nothing; 0 is a moment, as suits a message */
};

struct writer writer_for_string(char *buffer, size_t capacity);

void put_bytes(struct writer *writer, const char *bytes, size_t count);
void put(struct writer *writer, const char *text);

/* A subset of printf: %s, %d, %u, %lu, %lx and %%, with a width or a *, and the flags - and 0. */
void print(struct writer *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void print_list(struct writer *writer, const char *format, va_list arguments);

/* Returns the writer's error. */
int writer_flush(struct writer *writer);

/* Writes bytes from *done up to count, and advances *done. Returns 0 or an errno: EAGAIN if the
 * reader took nothing for patience_ms, and EBADF for a standard stream that the program has closed.
 * A closed pipe or a file size limit raises no signal. */
int write_rest(int descriptor, const char *bytes, size_t count, size_t *done, int patience_ms);

/* The same for a descriptor of ours: from the start, and with a moment's patience. */
int write_fully(int descriptor, const void *bytes, size_t count);

struct label {
    char text[32];
};

struct label size_label(uint64_t bytes);               /* 1.42 GiB */
struct label count_label(uint64_t count);              /* 48,210 */
struct label share_label(uint64_t part, uint64_t all); /* 99.9%, rounded down */
struct label time_label(uint64_t microseconds);        /* 3.50 s */

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
