/* UTF-8, for names and lines that come in another encoding. */
#ifndef TRACKER_UTF8_H
#define TRACKER_UTF8_H

#include <stdint.h>

/* Writes at most four bytes, and returns the new end. */
static inline char *utf8_append(char *end, uint32_t point)
{
    int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *end++ = (char)(extra ? 0xff80U >> extra | point >> 6 * extra : point);
    while (extra--)
        *end++ = (char)(0x80 | (point >> 6 * extra & 0x3f));
    return end;
}

#endif
