#include "interpose/alloc/failure.h"

#include "interpose/alloc/context.h"
#include "interpose/alloc/sampling.h"
#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/session/reporting.h"

/* Some programs probe for memory by failing, so after the first few, one a minute. */
enum { FREE_EXPLANATIONS = 3, QUIET_MS = 60000 };

LOCKED static bool may_explain(struct oom *oom)
{
    static unsigned explained;
    static uint64_t latest_ms;
    if (explained >= FREE_EXPLANATIONS && process_time_ms() - latest_ms < QUIET_MS)
        return false;
    latest_ms = process_time_ms();
    oom->is_last_for_now = ++explained == FREE_EXPLANATIONS;
    return true;
}

void failure_explain(const struct request *request, enum refuser refuser)
{
    struct oom oom = {refuser,
                      request->kind,
                      request->device,
                      request->size,
                      options.fail_at,
                      request->stack,
                      .has_initial_slab = options.pool.initial_size.amount};
    size_t free_bytes = 0, total_bytes;
    const struct context *current = refuser == REFUSED_BY_DRIVER ? context_current() : NULL;
    bool knows_free = current && current->device == request->device &&
                      driver.cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS;
    if (refuser == REFUSED_BY_DRIVER)
        sample_device(request->device);
    state_lock();
    const struct device *device = &state.devices[request->device];
    const struct total *totals = state.tracker.totals[request->device];
    const struct footprint *own = &device->latest;
    oom.objects = own->bytes - own->parts[PART_BLOCKS] - own->parts[PART_POOL];
    uint64_t accounted = free_bytes + totals[SPACE_GPU].held_bytes + oom.objects;
    oom.live = totals[space_of(request->kind)].live_bytes;
    struct pool_stranding stranding = pool_group_stranding(&device->group.core);
    oom.stranded = stranding.bytes;
    oom.quarantined = stranding.quarantined_bytes;
    oom.free = free_bytes;
    oom.elsewhere = knows_free && device->capacity > accounted ? device->capacity - accounted : 0;
    oom.limit = device->limit.bytes;
    oom.capacity = device->capacity;
    fault_record(&state.faults, &(struct fault){.type = FAULT_OUT_OF_MEMORY,
                                                .bytes = request->size,
                                                .cause = oom_cause_name(&oom),
                                                .stack = request->stack});
    block_trace_failure(request);
    bool explains = may_explain(&oom);
    state_unlock();
    if (explains)
        reporting_with_snapshot(ENDED_BY_REQUEST, oom_write, &oom);
}
