/* The CUDAPOOL_ environment variables. One table yields parsing, help and the reference page.
 * options is read-only once options_read has returned. */
#ifndef INTERPOSE_OPTIONS_H
#define INTERPOSE_OPTIONS_H

#include "interpose/values.h"
#include "pool/pool.h"
#include "report/writer.h"

#include <limits.h>

enum { MODE_POOL, MODE_TRACK, MODE_OFF };
enum { FREE_WAIT, FREE_ORDERED };
enum { FILL_NONE, FILL_ZERO, FILL_POISON };

#define NO_LIMIT UINT64_MAX

struct options {
    uint64_t mode, free, fill, stack_depth, leak_exit_code, signal, fail_at, help;
    struct size limit, initial_size, max_idle, max_shared, max_idle_pinned;
    /* Empty for none. */
    const char *report, *json, *trace, *suppressions, *seen_file;
};

extern struct options options;

/* Reads the environment. complain gets one line for each value or name that is no good. */
void options_read(void (*complain)(const char *line));

/* True if the environment asks for the help. It sets nothing. */
bool options_want_help(void);

void options_write_help(struct writer *out);

/* The index-th option and the text of its value in force. False past the last. */
bool options_get(unsigned index, const char **name, const char **value);

/* Sets a group's caps for a device of this capacity, and returns the device's limit. */
uint64_t options_shape_group(struct pool_group *group, uint64_t capacity);

/* For the cudapool command, which keeps no table of its own. */
int cudapool_describe_option(int index, const char **name, const char **default_value,
                             const char **meaning);
const char *cudapool_check_option(const char *name, const char *value); /* NULL if it is good */

#endif
