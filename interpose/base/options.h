/* The CUDAPOOL_ environment variables. One table yields parsing, help and the reference page.
 * options is read-only once options_read has returned. */
#pragma once

#include "cudapool.h"
#include "pool/policy.h"
#include "report/io/writer.h"

#include <limits.h>

enum { MODE_POOL, MODE_TRACK, MODE_OFF };
enum { FREE_WAIT, FREE_ORDERED, FREE_THREAD, FREE_DEFERRED };
enum { FILL_NONE, FILL_ZERO, FILL_POISON };

struct options {
    uint64_t mode, free, fill, stack_depth, leak_exit_code, signal, fail_at, background, nvtx, help;
    struct pool_settings pool;
    struct size max_growth;
    /* Empty for none. */
    const char *report, *json, *trace, *suppressions, *fold, *own, *seen_file;
};

extern struct options options;

/* Reads the environment. complain gets one line for each value or name that is no good. */
void options_read(void (*complain)(const char *line));

/* True if the environment asks for the help. It sets nothing. */
bool options_want_help(void);

void options_write_help(struct writer *out);

/* The index-th option and the text of its value in force. False past the last. */
bool options_get(unsigned index, const char **name, const char **value);

/* For the cudapool command, which keeps no table of its own. */
int cudapool_describe_option(int index, const char **name, const char **default_value,
                             const char **meaning);
const char *cudapool_check_option(const char *name, const char *value); /* NULL if it is good */
