/* The event trace, in RMM's CSV log format. Rows gather in memory under the caller's lock, which
 * puts them in order, and are written without it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum trace_action { TRACE_ALLOCATE, TRACE_FREE, TRACE_FAILURE };

static inline const char *trace_action_name(enum trace_action action)
{
    static const char *const names[] = {"allocate", "free", "allocate failure"};
    return names[action];
}

struct trace_event {
    enum trace_action action;
    uint64_t address, size, stream;
};

/* Returns 0 or an errno. Until it is closed, the trace has a temporary name. */
int trace_open(const char *path);

/* Needs the lock, and touches only memory. */
void trace_write(int thread, const struct trace_event *event);

/* Writes out what has gathered. Call it without the lock. A thread that is adding rows faster than
 * the reader takes them waits here, unless the reader has stalled. */
void trace_drain(void);

/* Call it once, without the lock. It takes over from a thread that has stopped for good in a write.
 * Returns 0 or an errno, and how many rows are missing from the trace's end. */
int trace_close(int patience_ms, bool (*has_stopped)(int thread), uint64_t *lost_rows);
