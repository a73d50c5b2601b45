#include "report/io/lines.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

static const char *const blanks[] = {" ", "\t", "\r", "\n", "\xc2\xa0", "\xef\xbb\xbf", "\x1a"};

char *trim(char *text)
{
    size_t length = strlen(text), before;
    do {
        before = length;
        for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++) {
            size_t size = strlen(blanks[i]);
            if (length >= size && !memcmp(text, blanks[i], size)) {
                text += size;
                length -= size;
            }
            if (length >= size && !memcmp(text + length - size, blanks[i], size))
                length -= size;
        }
    } while (length < before);
    text[length] = '\0';
    return text;
}

char *trim_quoted(char *text)
{
    text = trim(text);
    size_t length = strlen(text);
    if (length < 2 || (text[0] != '"' && text[0] != '\'') || text[length - 1] != text[0])
        return text;
    text[length - 1] = '\0';
    return trim(text + 1);
}

static int next_unit(struct lines *lines)
{
    int first = getc(lines->file);
    if (lines->encoding == ENCODING_UNREAD) {
        lines->encoding = ENCODING_BYTES;
        if (first == 0xff || first == 0xfe) {
            int second = getc(lines->file);
            if (first + second == 0xff + 0xfe) {
                lines->encoding = first == 0xff ? ENCODING_UTF16_LE : ENCODING_UTF16_BE;
                first = getc(lines->file);
            } else {
                (void)ungetc(second, lines->file);
            }
        }
    }
    if (lines->encoding == ENCODING_BYTES || first == EOF)
        return first;
    int second = getc(lines->file);
    if (second == EOF)
        return EOF;
    return lines->encoding == ENCODING_UTF16_LE ? second << 8 | first : first << 8 | second;
}

static void decode(struct lines *lines, uint16_t *units, size_t count)
{
    char *from = (char *)units, *to = lines->text;
    size_t left = count * sizeof *units, room = LONGEST_LINE;
    iconv_t converter = iconv_open("UTF-8//IGNORE", "UTF-16LE");
    if (converter == (iconv_t)-1) {
        lines->problem = "it is UTF-16, which this C library cannot convert";
    } else {
        if (iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno == E2BIG)
            lines->problem = "it is too long";
        iconv_close(converter);
    }
    *to = '\0';
}

char *lines_next(struct lines *lines)
{
    int unit = next_unit(lines);
    if (unit == '\n' && lines->after_return)
        unit = next_unit(lines);
    if (unit == EOF)
        return NULL;
    lines->number++;
    uint16_t units[LONGEST_LINE];
    size_t count = 0;
    lines->problem = NULL;
    for (; unit != EOF && unit != '\n' && unit != '\r'; unit = next_unit(lines)) {
        if (unit == 0) {
            /* Returning at once keeps an endless device such as /dev/zero from hanging us. */
            lines->problem = "it is not text";
            break;
        }
        if (count == LONGEST_LINE) {
            lines->problem = "it is too long";
            continue;
        }
        units[count] = (uint16_t)unit;
        lines->text[count++] = (char)unit;
    }
    lines->after_return = unit == '\r';
    lines->text[count] = '\0';
    if (lines->encoding != ENCODING_BYTES)
        decode(lines, units, count);
    return trim(lines->text);
}
