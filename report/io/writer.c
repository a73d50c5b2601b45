#include "report/io/writer.h"

#include "report/io/streams.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOMENT_MS = 50 };

static int64_t time_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* O_NONBLOCK on a standard stream would change the program's own writes. But a pipe that polls
 * as ready takes PIPE_BUF bytes at once. */
static int write_until_done(int descriptor, const char *bytes, size_t count, size_t *done,
                            int patience_ms)
{
    struct stat file;
    if (fstat(descriptor, &file))
        return EBADF;
    size_t most = S_ISREG(file.st_mode) ? count : PIPE_BUF;
    for (int64_t deadline = time_ms() + patience_ms; *done < count;) {
        int64_t left_ms = deadline - time_ms();
        struct pollfd wanted = {.fd = descriptor, .events = POLLOUT};
        int ready = poll(&wanted, 1, left_ms > 0 ? (int)left_ms : 0);
        size_t part = count - *done < most ? count - *done : most;
        ssize_t written = ready > 0 ? write(descriptor, bytes + *done, part) : ready;
        if (written > 0) {
            *done += (size_t)written;
            deadline = time_ms() + patience_ms;
        } else if (written < 0 && errno != EINTR && errno != EAGAIN) {
            return errno;
        } else if (left_ms <= 0) {
            return EAGAIN;
        }
    }
    return 0;
}

static int write_without_signals(int descriptor, const char *bytes, size_t count, size_t *done,
                                 int patience_ms)
{
    sigset_t signals, before, pending;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    sigpending(&pending);
    /* The caller may hold a lock. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = write_until_done(descriptor, bytes, count, done, patience_ms);
    int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && !sigismember(&pending, raised)) {
        sigemptyset(&signals);
        sigaddset(&signals, raised);
        sigtimedwait(&signals, NULL, &(struct timespec){0});
    }
    pthread_setcancelstate(cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int write_rest(int descriptor, const char *bytes, size_t count, size_t *done, int patience_ms)
{
    if (stream_was_closed(descriptor))
        return EBADF;
    return write_without_signals(descriptor, bytes, count, done, patience_ms);
}

int write_fully(int descriptor, const void *bytes, size_t count)
{
    return write_without_signals(descriptor, bytes, count, &(size_t){0}, MOMENT_MS);
}

struct writer writer_for_string(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct writer){.buffer = buffer, .capacity = capacity - 1, .descriptor = -1};
}

int writer_flush(struct writer *writer)
{
    if (!writer->error && writer->used)
        writer->error = write_rest(writer->descriptor, writer->buffer, writer->used, &(size_t){0},
                                   writer->patience_ms ? writer->patience_ms : MOMENT_MS);
    writer->used = 0;
    return writer->error;
}

void put_bytes(struct writer *writer, const char *bytes, size_t count)
{
    for (;;) {
        size_t room = writer->capacity - writer->used, part = count < room ? count : room;
        memcpy(writer->buffer + writer->used, bytes, part);
        writer->used += part;
        if (writer->descriptor < 0) {
            writer->buffer[writer->used] = '\0';
            if (part < count)
                writer->error = ENAMETOOLONG;
            return;
        }
        if (part == count)
            return;
        bytes += part;
        count -= part;
        writer_flush(writer);
    }
}

void put(struct writer *writer, const char *text)
{
    put_bytes(writer, text, strlen(text));
}

/* The length of the well-formed UTF-8 sequence at text, or 0. */
static size_t decode(const unsigned char *text, uint32_t *point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *point = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;
    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    *point &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < least[length] || *point > 0x10ffff || surrogate ? 0 : length;
}

/* Controls, and the marks that reorder or break a terminal's line. */
static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static void put_number(struct writer *writer, uint64_t value, unsigned base, int width, char pad)
{
    char digits[24], *start = digits + sizeof digits;
    do
        *--start = "0123456789abcdef"[value % base];
    while (value /= base);
    size_t length = (size_t)(digits + sizeof digits - start);
    for (; width > (int)length; width--)
        put_bytes(writer, &pad, 1);
    put_bytes(writer, start, length);
}

static void put_escaped(struct writer *writer, const char *text)
{
    bool json = writer->escape == ESCAPE_JSON;
    const char *plain = text;
    while (*text) {
        uint32_t point;
        size_t length = decode((const unsigned char *)text, &point);
        bool quoted = json && (point == '"' || point == '\\');
        if (length && !quoted && !is_control(point)) {
            text += length;
            continue;
        }
        put_bytes(writer, plain, (size_t)(text - plain));
        if (length && json) {
            put(writer, "\\u");
            put_number(writer, point, 16, 4, '0');
            text += length;
        } else {
            put(writer, json ? "\\\\x" : "\\x");
            put_number(writer, (unsigned char)*text++, 16, 2, '0');
        }
        plain = text;
    }
    put(writer, plain);
}

static void put_spaces(struct writer *writer, int count)
{
    while (count-- > 0)
        put(writer, " ");
}

static void put_field(struct writer *writer, const char *text, int width, bool left)
{
    int padding = width ? width - (int)strlen(text) : 0;
    put_spaces(writer, left ? 0 : padding);
    if (writer->escape == ESCAPE_NONE)
        put(writer, text);
    else
        put_escaped(writer, text);
    put_spaces(writer, left ? padding : 0);
}

// NOLINTBEGIN(clang-analyzer-valist.Uninitialized): the caller starts the list
void print_list(struct writer *writer, const char *format, va_list arguments)
{
    for (const char *mark; (mark = strchr(format, '%')); format++) {
        put_bytes(writer, format, (size_t)(mark - format));
        format = mark + 1;
        bool left = *format == '-';
        format += left;
        char pad = *format == '0' ? '0' : ' ';
        int width = *format == '*' ? va_arg(arguments, int) : 0;
        for (format += *format == '*'; *format >= '0' && *format <= '9'; format++)
            width = width * 10 + *format - '0';
        if (*format == 's') {
            put_field(writer, va_arg(arguments, const char *), width, left);
        } else if (*format == 'd') {
            int64_t value = va_arg(arguments, int);
            put(writer, value < 0 ? "-" : "");
            put_number(writer, (uint64_t)(value < 0 ? -value : value), 10, width, pad);
        } else if (*format == 'u') {
            put_number(writer, va_arg(arguments, unsigned), 10, width, pad);
        } else if (*format == 'l') {
            put_number(writer, va_arg(arguments, uint64_t), *++format == 'x' ? 16 : 10, width, pad);
        } else {
            put(writer, "%");
        }
    }
    put(writer, format);
}
// NOLINTEND(clang-analyzer-valist.Uninitialized)

void print(struct writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_list(writer, format, arguments);
    va_end(arguments);
}

/* Three significant digits of value, in the largest unit that leaves a whole part. */
static struct label scaled_label(uint64_t value, unsigned step, const char *const *units)
{
    struct label label;
    struct writer writer = writer_for_string(label.text, sizeof label.text);
    double scaled = (double)value;
    for (; scaled >= step - 0.5 && units[1]; units++)
        scaled /= step;
    uint64_t tenths = (uint64_t)(scaled * 10 + 0.5), hundredths = (uint64_t)(scaled * 100 + 0.5);
    if (value < step || tenths >= 1000)
        print(&writer, "%lu %s", (uint64_t)(scaled + 0.5), *units);
    else if (hundredths >= 1000)
        print(&writer, "%lu.%lu %s", tenths / 10, tenths % 10, *units);
    else
        print(&writer, "%lu.%02lu %s", hundredths / 100, hundredths % 100, *units);
    return label;
}

struct label size_label(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return bytes ? scaled_label(bytes, 1024, units) : (struct label){"0"};
}

struct label time_label(uint64_t microseconds)
{
    static const char *const units[] = {"us", "ms", "s", NULL};
    return scaled_label(microseconds, 1000, units);
}

struct label count_label(uint64_t count)
{
    struct label label;
    struct writer writer = writer_for_string(label.text, sizeof label.text);
    uint64_t unit = 1;
    while (count / unit >= 1000)
        unit *= 1000;
    print(&writer, "%lu", count / unit);
    while (unit /= 1000)
        print(&writer, ",%03lu", count / unit % 1000);
    return label;
}

struct label share_label(uint64_t part, uint64_t all)
{
    struct label label;
    struct writer writer = writer_for_string(label.text, sizeof label.text);
    uint64_t tenths = all ? (uint64_t)((unsigned __int128)part * 1000 / all) : 0;
    print(&writer, "%lu.%lu%%", tenths / 10, tenths % 10);
    return label;
}
