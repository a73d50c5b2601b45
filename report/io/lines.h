/* Reads a text file line by line, as editors save it: UTF-8 or UTF-16, with or without a byte
 * order mark, and with LF, CRLF or CR. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { LONGEST_LINE = 4096 };

/* Set file, and zero the rest. */
struct lines {
    FILE *file;
    uint64_t number;     /* of the line just read */
    const char *problem; /* set if that line is too long or is not text */
    enum { ENCODING_UNREAD, ENCODING_BYTES, ENCODING_UTF16_LE, ENCODING_UTF16_BE } encoding;
    bool after_return;
    char text[LONGEST_LINE + 1];
};

/* The next line, trimmed, or NULL at the end. It is valid until the next call. */
char *lines_next(struct lines *lines);

/* Cuts white space from both ends, in place. No-break spaces count. */
char *trim(char *text);

/* The same, and then one pair of quotes around the whole. */
char *trim_quoted(char *text);
