#include "scripts/replay/reader.h"

#include "interpose/base/option_values.h"
#include "pool/pool.h"
#include "report/io/writer.h"
#include "scripts/replay/fields.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NEEDS_HEADER "a trace starts with a header that names the columns Action, Pointer and Size"

/* Room for a title and notes above the header, without reading all of some other file. */
enum { LAST_HEADER_LINE = 50, LONGEST_QUOTE = 40 };

static const char *const column_names[COLUMN_COUNT] = {"Action", "Pointer", "Size"};

/* Blames the line just read, and returns false. */
__attribute__((format(printf, 2, 3))) static bool refuse(struct reader *reader, const char *format,
                                                         ...)
{
    struct writer writer = writer_for_string(reader->problem, sizeof reader->problem);
    print(&writer, "line %lu: ", reader->lines.number);
    va_list arguments;
    va_start(arguments, format);
    print_list(&writer, format, arguments);
    va_end(arguments);
    return false;
}

static bool refuse_value(struct reader *reader, enum column column, const char *value,
                         const char *expected)
{
    char start[LONGEST_QUOTE + 1];
    struct writer writer = writer_for_string(start, sizeof start);
    put(&writer, value);
    return refuse(reader, "%s is \"%s%s\"; expected %s", column_names[column], start,
                  writer.error ? "..." : "", expected);
}

/* The next line that is not blank, or NULL. There are no comments: a row may start with #N/A. */
static const char *next_line(struct reader *reader)
{
    const char *line;
    do
        line = lines_next(&reader->lines);
    while (line && !reader->lines.problem && !*line);
    if (ferror(reader->lines.file))
        (void)snprintf(reader->problem, sizeof reader->problem, "%s", strerror(errno));
    else if (line && reader->lines.problem)
        refuse(reader, "%s", reader->lines.problem);
    return *reader->problem ? NULL : line;
}

/* ---- Values ---- */

static bool read_action(const char *text, enum trace_action *action)
{
    for (*action = TRACE_ALLOCATE; *action <= TRACE_FAILURE; ++*action)
        if (!strcasecmp(text, trace_action_name(*action)))
            return true;
    *action = TRACE_FREE;
    return !strcasecmp(text, "deallocate");
}

/* RMM's null is 0x0 or (nil), depending on its version. */
static bool read_pointer(const char *text, uint64_t *address)
{
    *address = 0;
    if (strncasecmp(text, "0x", 2) != 0)
        return !strcasecmp(text, "(nil)") || value_read_count(text, UINT64_MAX, address);
    size_t digits = strspn(text + 2, "0123456789abcdefABCDEF");
    *address = strtoull(text, NULL, 16);
    return digits >= 1 && digits <= 16 && !text[2 + digits];
}

/* A column of floats has 512.0 or 512,00. With three places it could be 512 thousand. */
static bool read_size(const char *text, uint64_t *size)
{
    char whole[32];
    uint64_t unused;
    size_t length = strcspn(text, ".,");
    struct writer writer = writer_for_string(whole, sizeof whole);
    put_bytes(&writer, text, length);
    return !writer.error && value_read_choice(text + length, "|.0|.00|,0|,00", &unused) &&
           value_read_count(whole, UINT64_MAX, size);
}

/* ---- The header ---- */

/* How many fields have this name. *position is that of the last. */
static unsigned find_column(const struct fields *fields, enum column column, unsigned *position)
{
    unsigned found = 0;
    for (unsigned i = 0; i < fields->count; i++)
        if (!strcasecmp(fields->values[i], column_names[column])) {
            *position = i;
            found++;
        }
    return found;
}

static bool holds_event(const struct fields *fields)
{
    enum trace_action action;
    for (unsigned i = 0; i < fields->count; i++)
        if (read_action(fields->values[i], &action))
            return fields->filled >= COLUMN_COUNT;
    return false;
}

/* False if the fields are no header. That is a problem only if they cannot be a title either. */
static bool adopt_header(struct reader *reader, const struct fields *fields)
{
    unsigned named = 0;
    const char *missing = NULL;
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        unsigned found = find_column(fields, column, &reader->positions[column]);
        if (found > 1)
            return refuse(reader, "the header has two columns named %s", column_names[column]);
        named += found;
        missing = found ? missing : column_names[column];
    }
    if (fields->count && !strcasecmp(fields->values[0], "Event Type"))
        return refuse(reader,
                      "this is the layout of early RMM's csv_log; rename Event Type, Address and "
                      "Size (bytes) to Action, Pointer and Size, and Alloc to allocate");
    if (named == COLUMN_COUNT - 1)
        return refuse(reader, "the header has no column named %s", missing);
    if (missing && holds_event(fields))
        return refuse(reader, "an event comes before any header; " NEEDS_HEADER);
    reader->width = fields->filled;
    return !missing;
}

static bool find_header(struct reader *reader)
{
    struct fields fields;
    for (const char *line; reader->lines.number < LAST_HEADER_LINE && (line = next_line(reader));)
        for (const char *separator = ",;\t|"; *separator; separator++) {
            if (!fields_split(&fields, line, *separator) && adopt_header(reader, &fields))
                reader->separator = *separator;
            if (reader->separator || *reader->problem)
                return reader->separator;
        }
    if (!*reader->problem)
        (void)snprintf(reader->problem, sizeof reader->problem, "%s; " NEEDS_HEADER,
                       reader->lines.number ? "no header found" : "it is empty");
    return false;
}

/* ---- Rows ---- */

static bool read_event(struct reader *reader, const struct fields *fields,
                       struct trace_event *event)
{
    /* A row that was cut short, or has a stray separator, may have numbers that look good. */
    if (fields->count < reader->width || fields->filled > reader->width)
        return refuse(reader, "it has %u field%s, and the header has %u", fields->count,
                      plural(fields->count), reader->width);
    const char *action = fields->values[reader->positions[COLUMN_ACTION]];
    const char *pointer = fields->values[reader->positions[COLUMN_POINTER]];
    const char *size = fields->values[reader->positions[COLUMN_SIZE]];
    if (!strcasecmp(action, column_names[COLUMN_ACTION]))
        return refuse(reader, "a second header; replay each trace on its own");
    if (!read_action(action, &event->action))
        return refuse_value(reader, COLUMN_ACTION, action, "allocate, free or allocate failure");
    if (!read_pointer(pointer, &event->address))
        return refuse_value(reader, COLUMN_POINTER, pointer, "an address such as 0x7f2fafe00000");
    if (!read_size(size, &event->size))
        return refuse_value(reader, COLUMN_SIZE, size, "bytes in plain digits, such as 1048576");
    if (event->action == TRACE_ALLOCATE && event->size > POOL_LARGEST_REQUEST)
        return refuse_value(reader, COLUMN_SIZE, size, "a size that a GPU could have served");
    return true;
}

bool reader_next(struct reader *reader, struct trace_event *event)
{
    *event = (struct trace_event){0};
    if (*reader->problem || (!reader->separator && !find_header(reader)))
        return false;
    struct fields fields;
    for (const char *line; (line = next_line(reader));) {
        const char *problem = fields_split(&fields, line, reader->separator);
        if (problem)
            return refuse(reader, "%s", problem);
        if (fields.filled)
            return read_event(reader, &fields, event);
    }
    return false;
}
