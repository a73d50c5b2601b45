#include "report/io/log.h"

#include "report/io/writer.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

enum { MAX_WARNINGS = 32, LONGEST_WARNING = 1024 };

static struct {
    atomic_bool is_written;
    char text[LONGEST_WARNING];
} warnings[MAX_WARNINGS];

static atomic_uint claimed;

static const char *keep(const char *format, va_list arguments)
{
    unsigned index = claimed < MAX_WARNINGS ? claimed++ : MAX_WARNINGS;
    if (index >= MAX_WARNINGS)
        return NULL;
    struct writer writer = writer_for_string(warnings[index].text, LONGEST_WARNING);
    if (index < MAX_WARNINGS - 1)
        print_list(&writer, format, arguments);
    else
        put(&writer, "further warnings are left out");
    warnings[index].is_written = true;
    return warnings[index].text;
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = keep(format, arguments);
    va_end(arguments);
    if (!text)
        return;
    char buffer[LONGEST_WARNING];
    struct writer out = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                         .escape = ESCAPE_TERMINAL};
    print(&out, "cudapool: %s\n", text);
    writer_flush(&out);
}

void log_remember(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    keep(format, arguments);
    va_end(arguments);
}

const char *log_get(unsigned index)
{
    return index < MAX_WARNINGS && warnings[index].is_written ? warnings[index].text : NULL;
}
