#include "interpose/alloc/sampling.h"

#include "interpose/base/options.h"
#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/state/driver_pools.h"
#include "interpose/state/objects.h"
#include "report/io/log.h"
#include "report/io/writer.h"
#include "tracker/stacks/capture.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Samples that the program waits for may take this long, and one part in so many of the run. */
enum { ALLOWANCE_NS = 150000000, TIME_SHARE = 200 };

enum { PEAK_PRECISION = 128, END_PATIENCE_MS = 200, LARGEST_CONTEXT = 1 << 30 };

static _Atomic uint64_t spent_ns;
static atomic_uint samples_in_progress;
static atomic_bool has_ended;

static bool has_time(void)
{
    return spent_ns < ALLOWANCE_NS + process_time_ms() * 1000000 / TIME_SHARE;
}

LOCKED static uint64_t object_bytes(int device, enum kind kind)
{
    return state.objects.accounts[device][kind].live.bytes;
}

static uint64_t less_or_zero(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

LOCKED static struct footprint known_parts(int number)
{
    const struct device *device = &state.devices[number];
    uint64_t live = state.tracker.totals[number][SPACE_GPU].live_bytes, held = *held_bytes(number);
    return (struct footprint){
        .time_ms = process_time_ms(),
        .parts = {
            [PART_BLOCKS] = live < held ? live : held,
            [PART_POOL] = less_or_zero(held, live),
            [PART_DRIVER_POOLS] = less_or_zero(device->driver_pool_bytes, device->async_bytes),
            [PART_GRAPH_MEMORY] = device->graph_bytes,
            [PART_CONTEXT] = object_bytes(number, KIND_CONTEXT),
            [PART_STACKS] = object_bytes(number, KIND_STACKS),
            [PART_HEAP] = object_bytes(number, KIND_HEAP),
            [PART_MODULES] = object_bytes(number, KIND_MODULE) + object_bytes(number, KIND_CODE),
            [PART_STREAMS] = object_bytes(number, KIND_STREAM),
            [PART_GRAPHS] = object_bytes(number, KIND_GRAPH),
            [PART_ROUNDING] = device->rounding_bytes,
            [PART_SPARE] = object_bytes(number, KIND_SPARE)}};
}

/* ---- Asking the driver ---- */

struct pool_reading {
    CUmemoryPool handle;
    uint64_t reserved, used;
};

static void read_pools(int device, struct pool_reading *pools, size_t count, uint64_t *graph_bytes)
{
    int mode = driver_relax();
    for (struct pool_reading *pool = pools; pool < pools + count; pool++) {
        driver.cuMemPoolGetAttribute(pool->handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                                     &pool->reserved);
        driver.cuMemPoolGetAttribute(pool->handle, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &pool->used);
    }
    if (state.devices[device].has_graph_memory)
        driver.cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                            graph_bytes);
    driver_restore(mode);
}

/* These queries would invalidate a capture, so during one the last figures stand. */
LOCKED static void refresh_pools_relocking(int number)
{
    struct device *device = &state.devices[number];
    if ((!driver_pools && !device->has_graph_memory) || state.teardowns || !state.live_contexts)
        return;
    struct pool_reading *pools = calloc(HASH_COUNT(driver_pools) + 1, sizeof *pools);
    if (!pools || !capture_block()) {
        free(pools);
        return;
    }
    size_t count = 0;
    uint64_t graph_bytes = 0;
    for (const struct driver_pool *pool = driver_pools; pool; pool = pool->hh.next)
        if (pool->device == number && pool->kind == KIND_ASYNC)
            pools[count++].handle = pool->handle;
    state.samplers++;
    state_begin_foreign_call();
    state_unlock();
    read_pools(number, pools, count, &graph_bytes);
    state_lock();
    state_end_foreign_call();
    state.samplers--;
    capture_unblock();
    device->graph_bytes = graph_bytes;
    device->driver_pool_bytes = 0;
    for (const struct pool_reading *pool = pools; pool < pools + count; pool++) {
        struct block *object = object_under(object_key(KIND_MEM_POOL, (uintptr_t)pool->handle));
        device->driver_pool_bytes += pool->reserved;
        object_grow(object, object
                                ? (int64_t)(less_or_zero(pool->reserved, pool->used) - object->size)
                                : 0);
    }
    free(pools);
}

static bool read_nvml(const struct device *device, uint64_t *bytes)
{
    struct nvml_processes *processes = device->nvml_pid ? malloc(sizeof *processes) : NULL;
    bool is_read = processes && nvml_list(device->nvml, processes);
    const struct nvml_process *own = is_read ? nvml_find(processes, device->nvml_pid) : NULL;
    *bytes = own ? own->bytes : 0;
    free(processes);
    return is_read;
}

/* What all processes hold on the current context's device. */
static bool read_whole_device(uint64_t *bytes)
{
    size_t free_bytes = 0, total = 0;
    bool is_read = driver.cuMemGetInfo_v2(&free_bytes, &total) == CUDA_SUCCESS;
    *bytes = total - free_bytes;
    return is_read;
}

/* ---- Samples ---- */

LOCKED static bool is_quiet(int number)
{
    const struct device *device = &state.devices[number];
    return !device->limit.reserved_bytes && !device->group.releasing && !state.teardowns;
}

LOCKED static bool has_context(int number)
{
    const struct context *context = state.contexts;
    while (context && !(context->handle && context->device == number))
        context = context->next;
    return context;
}

LOCKED static void publish(int number, struct footprint footprint)
{
    struct device *device = &state.devices[number];
    uint64_t known = footprint_sum(&footprint), bytes = known;
    if (device->basis != BASIS_PARTS) {
        bytes = device->remainder < 0 ? less_or_zero(known, (uint64_t)-device->remainder)
                                      : known + (uint64_t)device->remainder;
        /* The driver counts an import here once its owner has freed it. */
        footprint.parts[PART_IMPORTS] = object_bytes(number, KIND_IMPORT);
    }
    /* Objects that an exit handler ended with their context are still listed, and hold nothing. */
    if (has_ended && !has_context(number))
        bytes = footprint.parts[PART_BLOCKS] + footprint.parts[PART_POOL];
    footprint_balance(&footprint, bytes);
    device->latest = footprint;
    if (bytes >= device->peak.bytes)
        device->peak = footprint;
    device->next_sample_bytes =
        *held_bytes(number) + (device->peak.bytes - bytes) + device->peak.bytes / PEAK_PRECISION;
}

static void warn_of_limit(int number, const struct footprint *footprint, uint64_t limit)
{
    static atomic_bool has_warned;
    uint64_t covered = footprint->parts[PART_BLOCKS] + footprint->parts[PART_POOL];
    if (footprint->bytes > limit && !atomic_exchange(&has_warned, true))
        log_remember("GPU %d held %s, past CUDAPOOL_LIMIT (%s). The limit covers allocation calls, "
                     "and not the %s of context, code and objects",
                     number, size_label(footprint->bytes).text, size_label(limit).text,
                     size_label(footprint->bytes - covered).text);
}

/* False if the driver was not read, or an allocation ran beside the reading. The remainder of the
 * last good sample then stands. may_use_context allows the current one, where there is no NVML. */
static bool sample(int number, bool asks_driver, bool may_use_context, int64_t *remainder)
{
    struct device *device = &state.devices[number];
    uint64_t start_ns = clock_ns(), bytes = 0;
    samples_in_progress++;
    asks_driver &= !has_ended;
    state_lock();
    bool is_good = asks_driver && is_quiet(number);
    uint64_t held = *held_bytes(number);
    state_unlock();
    is_good = is_good && (device->nvml_pid ? read_nvml(device, &bytes)
                                           : may_use_context && read_whole_device(&bytes));
    state_lock();
    if (asks_driver)
        refresh_pools_relocking(number);
    struct footprint footprint = known_parts(number);
    is_good = is_good && is_quiet(number) && held == *held_bytes(number);
    if (is_good && device->unmeasured_key && device->nvml_pid) {
        objects_settle(number, (int64_t)(bytes - footprint_sum(&footprint)) - device->remainder);
        footprint = known_parts(number);
    }
    if (is_good)
        device->remainder = *remainder = (int64_t)(bytes - footprint_sum(&footprint));
    publish(number, footprint);
    footprint = device->latest;
    state_unlock();
    samples_in_progress--;
    warn_of_limit(number, &footprint, size_in_bytes(options.pool.limit, device->capacity));
    spent_ns += this_thread.is_background ? 0 : clock_ns() - start_ns;
    return is_good;
}

void sample_device(int device)
{
    sample(device, true, false, &(int64_t){0});
}

void sample_again(int device)
{
    sample(device, false, false, &(int64_t){0});
}

void sample_all_devices(void)
{
    descriptors_sweep();
    for (int device = 0; device < MAX_DEVICES; device++) {
        state_lock();
        bool is_used = state.devices[device].capacity;
        state_unlock();
        if (is_used && !has_ended)
            sample_device(device);
    }
}

void sample_if_grown(int device)
{
    state_lock();
    bool has_grown = *held_bytes(device) > state.devices[device].next_sample_bytes;
    state_unlock();
    if (has_grown)
        sample(device, has_time(), false, &(int64_t){0});
}

void sampling_end(void)
{
    sample_all_devices();
    has_ended = true;
    for (int waited = 0; samples_in_progress && waited < END_PATIENCE_MS; waited++)
        usleep(1000);
}

/* ---- Gauges ---- */

static struct gauge start_gauge(const struct context *context, bool may_sample)
{
    if (!context)
        return (struct gauge){0};
    struct gauge gauge = {.device = context->device, .is_started = true};
    gauge.is_valid = may_sample && sample(gauge.device, true, true, &gauge.remainder);
    if (!gauge.is_valid) {
        state_lock();
        gauge.remainder = state.devices[gauge.device].remainder;
        state_unlock();
    }
    return gauge;
}

struct gauge gauge_start_always(const struct context *context)
{
    return start_gauge(context, true);
}

struct gauge gauge_start(const struct context *context)
{
    return start_gauge(context, context && has_time());
}

/* A sample on another thread may have put a running call's memory into the remainder. */
static int64_t seen_by_other_samples(const struct gauge *gauge)
{
    const struct device *device = &state.devices[gauge->device];
    if (!gauge->is_started || !device->nvml_pid)
        return 0;
    state_lock();
    int64_t bytes = device->remainder - gauge->remainder;
    state_unlock();
    return bytes > 0 ? bytes : 0;
}

bool gauge_stop(const struct gauge *gauge, int64_t *bytes)
{
    int64_t remainder;
    if (!gauge->is_valid || !sample(gauge->device, true, true, &remainder)) {
        *bytes = seen_by_other_samples(gauge);
        return false;
    }
    state_lock();
    struct device *device = &state.devices[gauge->device];
    /* Another thread that saw the same memory come may have claimed it. */
    *bytes = (device->remainder < remainder ? device->remainder : remainder) - gauge->remainder;
    if (*bytes < 0 && remainder >= gauge->remainder)
        *bytes = 0;
    state_unlock();
    return true;
}

struct context_gauge sampling_before_context(int number)
{
    struct context_gauge gauge = {.gauge.device = number};
    if (!is_device(number))
        return gauge;
    struct device *device = &state.devices[number];
    if (device->nvml_pid) {
        gauge.gauge.is_valid = sample(number, true, false, &gauge.gauge.remainder);
        return gauge;
    }
    if (!device->nvml)
        device->nvml = nvml_open(number);
    if (device->nvml && (gauge.before = malloc(2 * sizeof *gauge.before)))
        nvml_list(device->nvml, gauge.before);
    return gauge;
}

void sampling_after_context(struct context_gauge *gauge, struct context *context)
{
    struct device *device = context ? &state.devices[context->device] : NULL;
    if (device && gauge->before && nvml_list(device->nvml, gauge->before + 1)) {
        device->nvml_pid = nvml_identify(gauge->before, gauge->before + 1);
        gauge->gauge.is_valid = device->nvml_pid;
    }
    free(gauge->before);
    if (!device)
        return;
    struct stack *stack = stack_capture();
    size_t stack_limit = 0;
    int64_t bytes;
    bool pushed;
    CUresult result = driver_enter(context->handle, &pushed);
    if (result == CUDA_SUCCESS)
        driver.cuCtxGetLimit(&stack_limit, CU_LIMIT_STACK_SIZE);
    /* Without NVML a context can be told from other processes' memory only on an empty GPU. */
    if (!gauge_stop(&gauge->gauge, &bytes) &&
        (result != CUDA_SUCCESS || device->nvml_pid ||
         !sample(context->device, true, true, &bytes) || bytes > LARGEST_CONTEXT))
        bytes = 0;
    driver_leave(pushed);
    state_lock();
    if (device->nvml_pid)
        device->basis = device->nvml_pid == (unsigned)getpid() ? BASIS_NVML : BASIS_NVML_OTHER_PID;
    context->stack_limit = stack_limit;
    context->awaited_heap_bytes = 0;
    object_explain(object_of_context(context, KIND_CONTEXT, stack), bytes);
    publish(context->device, known_parts(context->device));
    state_unlock();
}
