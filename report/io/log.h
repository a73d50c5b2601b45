/* One-line messages to the user. Thread-safe and signal-safe. */
#pragma once

/* Prints the line to stderr now, and keeps it for the report to repeat. Both are capped.
 * A stderr that is closed or stalled misses the line. */
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For the report alone. */
void log_remember(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The index-th kept line, or NULL. */
const char *log_get(unsigned index);
