#include "interpose/alloc/failure.h"

#include "interpose/alloc/caches.h"
#include "interpose/alloc/context.h"
#include "interpose/alloc/job.h"
#include "interpose/alloc/neighbours.h"
#include "interpose/alloc/sampling.h"
#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/driver/elf_symbols.h"
#include "interpose/session/reporting.h"
#include "tracker/stacks/guard.h"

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

/* The device's limit is the lower of two, and a pool cannot tell the job's refusal from the
 * driver's.
 */
static bool is_refused_by_job(const struct request *request, enum refuser refuser, uint64_t others)
{
    const struct device *device = &state.devices[request->device];
    if (!job_is_limited() || refuser >= REFUSED_BY_FAIL_AT || space_of(request->kind) != SPACE_GPU)
        return false;
    const struct limit own = {.bytes = size_in_bytes(options.pool.limit, device->capacity)};
    const struct limit job = {.bytes = size_in_bytes(options.job_limit, device->capacity)};
    state_lock();
    bool is_by_job = limit_allows(&own, *held_bytes(request->device), request->size) &&
                     (refuser == REFUSED_BY_LIMIT ||
                      !limit_allows(&job, job_own_bytes(request->device) + others, request->size));
    state_unlock();
    return is_by_job;
}

static void explain(const struct request *request, enum refuser refuser)
{
    struct neighbours job = {0};
    uint64_t others = job_others(&state.devices[request->device].uuid, &job);
    if (is_refused_by_job(request, refuser, others))
        refuser = REFUSED_BY_JOB;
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
    if (refuser != REFUSED_BY_FAIL_AT)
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
    if (refuser == REFUSED_BY_JOB) {
        oom.elsewhere = others;
        oom.limit = size_in_bytes(options.job_limit, device->capacity);
    }
    fault_record(&state.faults, &(struct fault){.type = FAULT_OUT_OF_MEMORY,
                                                .bytes = request->size,
                                                .cause = oom_cause_name(&oom),
                                                .stack = request->stack});
    bool explains = may_explain(&oom);
    state_unlock();
    if (!explains)
        return;
    if (refuser == REFUSED_BY_JOB) {
        oom.neighbours = job;
        neighbours_name(&oom.neighbours);
    } else if (refuser == REFUSED_BY_DRIVER && request->kind != KIND_PINNED) {
        neighbours_list(request->device, &oom.neighbours);
    }
    reporting_with_snapshot(ENDED_BY_REQUEST, oom_write, &oom);
}

/* In a thread's last_failure. To the last is added the refuser. */
enum { FAILURE_NONE, FAILURE_EXPLAINED, FAILURE_WITHHELD };

static bool pytorch_will_tell(int device)
{
    state_lock();
    /* Its first segment comes before its first tensor. */
    bool is_heard = state.tensors.accounts[device][KIND_TENSOR].allocations ||
                    !state.tracker.totals[device][SPACE_GPU].peak_bytes;
    state_unlock();
    guard_enter();
    is_heard = is_heard && objects_find(PYTORCH_OUT_OF_MEMORY);
    guard_leave();
    return is_heard;
}

/* A framework empties its cache and tries again, and says if that does not help. */
static bool framework_will_tell(const struct request *request)
{
    if (!options.tensors || (request->kind != KIND_DEVICE && request->kind != KIND_VMM))
        return false;
    enum kind kind = cache_asking(request);
    return kind == KIND_TENSOR ? pytorch_will_tell(request->device)
                               : kind == KIND_CUPY_ARRAY && this_thread.notes_arrays;
}

void failure_explain(const struct request *request, enum refuser refuser)
{
    bool is_withheld = refuser != REFUSED_BY_FAIL_AT && framework_will_tell(request);
    state_lock();
    block_trace_failure(request);
    /* The framework may yet throw for another reason, and say nothing. */
    if (is_withheld)
        state.withheld = (struct fault){.type = FAULT_OUT_OF_MEMORY,
                                        .count = 1,
                                        .bytes = request->size,
                                        .cause = "framework",
                                        .stack = request->stack};
    state_unlock();
    this_thread.last_failure = is_withheld ? FAILURE_WITHHELD + refuser : FAILURE_EXPLAINED;
    if (!is_withheld)
        explain(request, refuser);
}

void failure_end(const struct request *refused)
{
    unsigned last = this_thread.last_failure;
    this_thread.last_failure = FAILURE_NONE;
    if (last >= FAILURE_WITHHELD) {
        state_lock();
        state.withheld = (struct fault){0};
        state_unlock();
    }
    if (refused && last != FAILURE_EXPLAINED)
        explain(refused, last == FAILURE_NONE ? REFUSED_BY_FRAMEWORK : last - FAILURE_WITHHELD);
}
