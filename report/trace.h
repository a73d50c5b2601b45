/* The event trace, in RMM's CSV log format. It keeps one fixed buffer. The caller holds one lock
 * over every call, which also puts the events in order. */
#ifndef REPORT_TRACE_H
#define REPORT_TRACE_H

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

/* These two return 0 or an errno. Until it is closed, the trace has a temporary name. */
int trace_open(const char *path);
int trace_close(void);

void trace_write(int thread, const struct trace_event *event);

/* Writes out what has gathered. Call it without the lock. */
void trace_drain(void);

#endif
