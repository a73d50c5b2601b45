#include "c10.h"

static _Atomic int events;

void report_usage(void *pointer, int64_t size, size_t allocated, size_t reserved,
                  struct c10_device device)
{
    (void)pointer, (void)size, (void)allocated, (void)reserved, (void)device;
    events++;
}

void report_failure(int64_t size, size_t allocated, size_t reserved, struct c10_device device)
{
    (void)size, (void)allocated, (void)reserved, (void)device;
    events++;
}

int profiler_events(void)
{
    return events;
}
