#include "tracker/fault.h"

void fault_record(struct fault_log *log, const struct fault *fault)
{
    for (struct fault *known = log->faults; known < log->faults + log->count; known++)
        if (known->type == fault->type && known->stack == fault->stack &&
            known->allocated_at == fault->allocated_at && known->cause == fault->cause) {
            known->count++;
            known->sizes_differ |= known->bytes != fault->bytes;
            return;
        }
    if (log->count == FAULT_LOG_SIZE) {
        log->omitted++;
        return;
    }
    log->faults[log->count] = *fault;
    log->faults[log->count].count = 1;
    log->count++;
}
