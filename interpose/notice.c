#include "interpose/notice.h"

#include "report/writer.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

enum { MOST_NOTICES = 32, LONGEST_NOTICE = 1024 };

static struct {
    atomic_bool is_written;
    char text[LONGEST_NOTICE];
} notices[MOST_NOTICES];

static atomic_uint claimed;

static const char *keep(const char *format, va_list arguments)
{
    unsigned index = claimed < MOST_NOTICES ? claimed++ : MOST_NOTICES;
    if (index >= MOST_NOTICES)
        return NULL;
    struct writer writer = writer_for_string(notices[index].text, LONGEST_NOTICE);
    if (index < MOST_NOTICES - 1)
        print_list(&writer, format, arguments);
    else
        put(&writer, "further warnings are left out");
    notices[index].is_written = true;
    return notices[index].text;
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = keep(format, arguments);
    va_end(arguments);
    if (!text)
        return;
    char buffer[LONGEST_NOTICE];
    struct writer out = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                         .escape = ESCAPE_TERMINAL};
    print(&out, "cudapool: %s\n", text);
    writer_flush(&out);
}

void notice_remember(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    keep(format, arguments);
    va_end(arguments);
}

const char *notice_get(unsigned index)
{
    return index < MOST_NOTICES && notices[index].is_written ? notices[index].text : NULL;
}
