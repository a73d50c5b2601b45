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

#define NEVER UINT64_MAX

struct options {
    uint64_t mode, free, fill, stack_depth, leak_exit_code, signal, fail_at, background, nvtx, help;
    uint64_t tensors;
    uint64_t idle_timeout_ms, interval_ms; /* or NEVER */
    struct pool_settings pool;
    struct size max_growth, job_limit;
    /* Empty for none. */
    const char *report, *json, *trace, *suppressions, *fold, *own, *job, *run_folder;
};

extern struct options options;

/* Of the process's and the job's, on a GPU of this size; or NO_LIMIT. */
static inline uint64_t options_lower_limit(uint64_t capacity)
{
    uint64_t own = size_in_bytes(options.pool.limit, capacity);
    uint64_t job = size_in_bytes(options.job_limit, capacity);
    return own < job ? own : job;
}

/* Reads the environment. complain gets one line for each value or name that is no good. */
void options_read(void (*complain)(const char *line));

/* The number that the environment gives an option, or 0. It sets nothing. */
uint64_t options_peek(const char *name);

void options_write_help(struct writer *out);

/* The index-th option and the text of its value in force. False past the last. */
bool options_get(unsigned index, const char **name, const char **value);

/* For the cudapool command, which keeps no table of its own. */
int cudapool_describe_option(int index, const char **name, const char **default_value,
                             const char **meaning);
const char *cudapool_check_option(const char *name, const char *value); /* NULL if it is good */
