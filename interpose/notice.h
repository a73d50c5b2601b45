/* One-line messages to the user. Thread-safe and signal-safe. */
#ifndef INTERPOSE_NOTICE_H
#define INTERPOSE_NOTICE_H

/* Prints the line to stderr now, and keeps it for the report to repeat. Both are capped.
 * A stderr that is closed or stalled misses the line. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For the report alone. */
void notice_remember(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The index-th kept line, or NULL. */
const char *notice_get(unsigned index);

#endif
