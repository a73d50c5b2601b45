/* All shared state: the tracker, the pools, and what is known of each device and context.
 *
 * One lock guards it, because a pooled call changes a pool and the tracker together and takes
 * tens of nanoseconds. It is never held across a driver call, an unwind or a callback. A LOCKED
 * function needs it, and the others are called without it. One whose name ends in _relocking drops
 * it meanwhile, so whatever the caller has read may have changed. */
#pragma once

#include "interpose/base/lock.h"
#include "pool/policy.h"
#include "report/footprint.h"
#include "tracker/fault.h"
#include "tracker/tracker.h"

#include <cuda.h>

extern struct combining_lock state_mutex;
#define LOCKED LOCK_RULE(requires_capability(state_mutex))
#define GUARDED LOCK_RULE(guarded_by(state_mutex))

/* In place of a device. */
enum { EVERY_DEVICE = -1, PINNED_MEMORY = -2 };

/* A pool, and where its slabs come from. Never freed. */
struct cuda_pool {
    struct pool core;
    struct context *context;
    bool is_pinned;
    unsigned flags; /* for cuMemHostAlloc */
};

enum { PINNED_FLAG_SETS = 8, MAX_PEERS = 16 };

/* Events on the whole context, for the waits of alloc/sync.c. */
enum context_event { EVENT_BARRIER, EVENT_SPINNING, EVENT_BLOCKING, EVENT_QUIET, CONTEXT_EVENTS };

/* Never freed: a record whose context has gone is reused. */
struct context {
    struct context *next;
    _Atomic CUcontext handle; /* NULL while unused */
    _Atomic int device;
    atomic_bool is_green;
    GUARDED struct CUgreenCtx_st *green; /* the handle that destroys it, if it is green */
    GUARDED unsigned attachments;        /* by cuCtxAttach */
    GUARDED uint64_t generation;         /* advances when the context goes */
    unsigned long long id;               /* the driver's, which a reset changes; 0 before CUDA 12 */

    _Atomic CUevent events[CONTEXT_EVENTS];
    atomic_bool has_keepalive[2]; /* for device and pinned memory; see alloc/sync.c */
    GUARDED uint64_t stack_limit, awaited_heap_bytes; /* as last seen; see hooks/first_use.c */
    GUARDED unsigned peer_count;                      /* may exceed MAX_PEERS */
    CUcontext peers[MAX_PEERS]; /* peers with access to this context's memory */

    /* Waiting threads poll these, so they lie between fields that seldom change. */
    _Atomic uint64_t syncs_started, syncs_finished;
    _Atomic uint64_t work_at_sync;      /* activity_work before the last free that waited */
    GUARDED struct resting *resting[2]; /* device and pinned; see alloc/resting.h */
    GUARDED struct stream_pool *stream_pools;
    GUARDED struct cuda_pool *pinned[PINNED_FLAG_SETS];
    struct cuda_pool pool;
};

/* The slabs of one device, or all the pinned ones. */
struct cuda_group {
    struct pool_group core;
    unsigned acquiring; /* slabs on their way from the driver */
    unsigned releasing; /* slabs on their way back to the driver */
    uint64_t resting_bytes;
    uint64_t fastest_ns; /* of its driver allocations */
};

struct device {
    struct cuda_group group;
    uint64_t capacity; /* 0 until the device is first used */
    CUuuid uuid;
    struct limit limit; /* the lower of the process's and the job's */
    GUARDED CUcontext primary;
    GUARDED unsigned primary_references;
    unsigned primary_tickets, primary_turn; /* see primary_lock */
    GUARDED bool has_green, has_reserved;

    /* See alloc/warm_pool.h. */
    _Atomic CUmemoryPool warm_pool;
    GUARDED uint64_t async_high_bytes; /* the most of async_bytes since warm_pool_age looked */

    /* For the footprint. */
    GUARDED uint64_t async_bytes, rounding_bytes;    /* of unpooled blocks */
    GUARDED uint64_t driver_pool_bytes, graph_bytes; /* as the driver last said */
    GUARDED int64_t remainder;          /* the last total, less all that is accounted for */
    GUARDED uint64_t next_sample_bytes; /* held_bytes past this may be a new peak */
    GUARDED uint64_t unmeasured_key;    /* the object that the next sample settles */
    struct footprint peak, latest;
    enum basis basis;
    void *_Atomic nvml;
    atomic_uint nvml_pid;
    atomic_bool has_graph_memory, has_default_pool;
};

struct state {
    /* Advances when an address stops being valid, or becomes part of a slab. */
    alignas(64) _Atomic uint64_t layout_epoch;

    alignas(64) GUARDED unsigned capture_blockers; /* calls that a new capture must wait for */
    GUARDED unsigned captures_coming;              /* which keep freed blocks from resting */
    GUARDED unsigned teardowns;                    /* contexts being destroyed */
    GUARDED unsigned foreign_calls;                /* see state_begin_foreign_call */
    GUARDED uint64_t unpooled_blocks, slabs_released;
    GUARDED uint64_t evictions; /* see block_evict */
    alignas(64) struct context *_Atomic contexts;
    atomic_uint captures;      /* stream captures that are open, or about to be */
    GUARDED unsigned samplers; /* threads that are asking the driver about its pools */
    GUARDED unsigned live_contexts;
    atomic_bool is_tracing;
    atomic_bool has_synchronized;     /* the program has, since its last stream-ordered free */
    atomic_bool lacks_context_events; /* a driver before 12.5 */
    atomic_bool has_driver_pools;     /* the driver has served a stream-ordered allocation */
    GUARDED struct pending_free *pending_frees;
    GUARDED struct directory directory;
    GUARDED struct cuda_group pinned;
    struct device devices[MAX_DEVICES];
    GUARDED struct fault_log faults;
    GUARDED struct fault
        withheld; /* a cache's failure that has no outcome yet, if it has a count */
    GUARDED struct tracker tracker, objects, tensors;
    GUARDED bool has_lost_tensors[KIND_COUNT]; /* so their figures are wrong */
};

extern struct state state;

static inline bool is_device(int device)
{
    return device >= 0 && device < MAX_DEVICES;
}

static inline struct cuda_group *group_of(const struct cuda_pool *pool)
{
    return container_of(pool->core.group, struct cuda_group, core);
}

static inline struct cuda_pool *pool_of(const struct slab *slab)
{
    return container_of(slab->pool, struct cuda_pool, core);
}

/* What the limit is held against: slabs, and unpooled blocks on the device. */
LOCKED static inline uint64_t *held_bytes(int device)
{
    return &state.tracker.totals[device][SPACE_GPU].held_bytes;
}

LOCK_RULE(acquire_capability(state_mutex), no_thread_safety_analysis)
static inline void state_lock(void)
{
    lock_acquire(&state_mutex);
}

LOCK_RULE(release_capability(state_mutex), no_thread_safety_analysis)
static inline void state_unlock(void)
{
    lock_release(&state_mutex);
}

/* work is LOCKED. See lock_combine. */
LOCK_RULE(locks_excluded(state_mutex))
static ALWAYS_INLINE void state_combine(void (*work)(void *), void *data)
{
    lock_combine(&state_mutex, work, data);
}

/* The thread whose call this is. */
LOCKED static inline struct thread *state_requester(void)
{
    return state_mutex.requester ? state_mutex.requester : &this_thread;
}

/* The await functions drop the lock until *count, which it guards, has the value. */
LOCKED static inline void state_await(const unsigned *count, unsigned value)
{
    while (*count != value)
        lock_pause(&state_mutex);
}

/* A callback from a driver call that others wait for must not wait for them in turn. */
LOCKED static inline void state_await_unless_blocking(const unsigned *count)
{
    if (*count && !this_thread.blocking_calls)
        state_await(count, 0);
}

/* An address from the driver may be one that a dying context still has on record. */
LOCKED static inline void state_await_teardowns(void)
{
    state_await_unless_blocking(&state.teardowns);
}

/* With no teardown under way. The library is about to use a context that the caller has
 * not named, and that another thread may therefore destroy. That waits for the end of the call. */
LOCKED static inline void state_begin_foreign_call(void)
{
    state.foreign_calls++;
    state_requester()->blocking_calls++;
}

LOCKED static inline void state_end_foreign_call(void)
{
    assert(state.foreign_calls && state_requester()->blocking_calls);
    state_requester()->blocking_calls--;
    state.foreign_calls--;
}

/* If no capture is open, none will begin until capture_unblock. */
LOCKED static inline bool capture_block(void)
{
    state.capture_blockers += !state.captures;
    return !state.captures;
}

LOCKED static inline void capture_unblock(void)
{
    assert(state.capture_blockers);
    state.capture_blockers--;
}

LOCKED static inline void state_change_layout(void)
{
    uint64_t epoch = atomic_load_explicit(&state.layout_epoch, memory_order_relaxed);
    atomic_store_explicit(&state.layout_epoch, epoch + 1, memory_order_relaxed);
}
