/* All shared state: the tracker, the pools, and what is known of each device and context.
 *
 * One lock guards it, because a pooled call changes a pool and the tracker together and takes
 * tens of nanoseconds. It is never held across a driver call, an unwind or a callback. Functions
 * marked "locked" need it; the others must be called without it. */
#ifndef INTERPOSE_BOOKS_H
#define INTERPOSE_BOOKS_H

#include "interpose/call.h"
#include "interpose/thread.h"
#include "pool/pool.h"
#include "tracker/fault.h"
#include "tracker/tracker.h"

#include <stdalign.h>
#include <stdatomic.h>

/* A pool, and where its slabs come from. Never freed. */
struct source {
    struct pool pool;
    struct context *context;
    bool is_pinned;
    unsigned flags; /* for cuMemHostAlloc */
};

enum { PINNED_FLAG_SETS = 8, MOST_VISITORS = 16 };

/* Events on the whole context, for the waits of wait.c. */
enum context_event { EVENT_BARRIER, EVENT_SPINNING, EVENT_BLOCKING, CONTEXT_EVENTS };

/* Never freed: a record whose context has gone is reused. */
struct context {
    struct context *next;
    _Atomic CUcontext handle; /* NULL while unused */
    _Atomic int device;
    atomic_bool is_green;
    struct CUgreenCtx_st *green; /* the handle that destroys it, if it is green */
    unsigned attachments;        /* by cuCtxAttach */
    uint64_t generation;         /* advances when the context goes */
    unsigned long long id;       /* the driver's, which a reset changes; 0 before CUDA 12 */

    _Atomic CUevent events[CONTEXT_EVENTS];
    atomic_bool has_anchor[2];         /* for device and pinned memory; see wait.c */
    unsigned visitor_count;            /* may exceed MOST_VISITORS */
    CUcontext visitors[MOST_VISITORS]; /* peers with access to this context's memory */

    /* Waiting threads poll these, so they lie between fields that seldom change. */
    _Atomic uint64_t waits_started, waits_finished;
    struct lane *lanes;
    struct source *pinned[PINNED_FLAG_SETS];
    struct source source;
};

/* The slabs of one device, or all the pinned ones. */
struct supply {
    struct pool_group group;
    unsigned acquiring;  /* slabs on their way from the driver */
    unsigned releasing;  /* slabs on their way back to the driver */
    uint64_t fastest_ns; /* of its driver allocations */
};

struct device {
    struct supply supply;
    uint64_t capacity, limit; /* capacity is 0 until the device is first used */
    uint64_t promised_bytes;  /* to driver calls in progress */
    CUcontext primary;
    unsigned primary_references;
    unsigned primary_tickets, primary_turn; /* see primary_lock */
    bool has_green, has_reserved;
};

struct books {
    alignas(64) atomic_bool lock;
    atomic_bool is_reserved; /* for a thread that has waited long; the others stand back */
    alignas(64) struct errand *_Atomic errands; /* see books_run */
    /* Advances when an address stops being valid, or becomes part of a slab. */
    alignas(64) _Atomic uint64_t layout_epoch;

    struct thread *acting_for; /* whose errand is being run, or NULL */
    unsigned holds;            /* calls in progress that a new capture must wait for */
    unsigned teardowns;        /* contexts being destroyed */
    unsigned foreign_calls;    /* see books_begin_foreign_call */
    uint64_t unpooled_blocks, slabs_released;
    uint64_t evictions; /* see books_evict */
    alignas(64) struct context *_Atomic contexts;
    atomic_uint captures; /* stream captures that are open, or about to be */
    unsigned live_contexts;
    atomic_bool is_tracing;
    atomic_bool has_driver_pools; /* the driver has served a stream-ordered allocation */
    struct parked *parked;
    struct directory directory;
    struct supply pinned;
    struct device devices[MAX_DEVICES];
    struct fault_log faults;
    struct tracker tracker;
};

extern struct books books;

/* Locked. What the limit is held against: slabs, and unpooled blocks on the device. */
static inline uint64_t *held_bytes(int device)
{
    return &books.tracker.totals[device][SPACE_GPU].held_bytes;
}

/* The tracker's keys are addresses, or handles with one of these tags above the address bits. */
enum key_tag { KEY_ADDRESS, KEY_ARRAY, KEY_VMM, KEY_GL_RESOURCE, KEY_GL_NAME };
enum { KEY_TAG_SHIFT = 60 };

static inline uint64_t key_of(enum key_tag tag, uint64_t handle)
{
    return handle ^ (uint64_t)tag << KEY_TAG_SHIFT;
}

static inline uint64_t handle_of(uint64_t key)
{
    return key & ((1ULL << KEY_TAG_SHIFT) - 1);
}

enum block_flag {
    BLOCK_FREEING = 1,
    BLOCK_CHARGED = 2,     /* unpooled, and counted against the limit */
    BLOCK_REGISTERED = 4,  /* the program's own host memory */
    BLOCK_EXPORTED = 8,    /* another process or device may still use it after its free */
    BLOCK_SYNC_SET = 16,   /* the program set SYNC_MEMOPS to 1... */
    BLOCK_SYNC_UNSET = 32, /* ...or to 0 */
    BLOCK_UNOBSERVED = 64, /* allocated by an observer */
    BLOCK_ORPHANED = 128   /* its context went during exit */
};

/* The context with which the block goes, or NULL. */
static inline struct context *block_context(const struct block *block)
{
    return block->flags & BLOCK_ORPHANED ? NULL : block->site->origin.context;
}

/* An allocation to be counted. */
struct request {
    enum kind kind;
    int device;
    uint64_t size;
    bool size_unknown;
    uint16_t flags;
    uint32_t padding;        /* see realigned.h */
    struct context *context; /* with which it goes; NULL if it outlives contexts */
    CUstream stream;         /* stream-ordered memory only */
    struct stack *stack;
};

/* What it takes of the limit, if the driver serves it. */
static inline uint64_t request_charge(const struct request *request)
{
    return space_of(request->kind) == SPACE_GPU ? request->size + request->padding : 0;
}

/* ---- The lock (books_lock.c) ---- */

RARE void books_lock_slowly(void);
bool books_lock_within(unsigned milliseconds);

static inline bool books_try_lock(void)
{
    return !atomic_load_explicit(&books.is_reserved, memory_order_relaxed) &&
           !atomic_exchange_explicit(&books.lock, true, memory_order_acquire);
}

static inline void books_lock(void)
{
    this_thread.holds_books = true;
    if (!books_try_lock())
        books_lock_slowly();
}

static inline void books_unlock(void)
{
    atomic_store_explicit(&books.lock, false, memory_order_release);
    this_thread.holds_books = false;
}

RARE void books_run_errands(void);
RARE void books_send_errand(void (*work)(void *), void *data);

/* Calls work with the lock held, which work must not drop. If another thread has the lock, it does
 * the work for us: moving the books to our core's cache would cost many times the work itself. */
static ALWAYS_INLINE void books_run(void (*work)(void *), void *data)
{
    this_thread.holds_books = true;
    if (atomic_load_explicit(&books.errands, memory_order_relaxed) || !books_try_lock()) {
        books_send_errand(work, data);
        this_thread.holds_books = false;
        return;
    }
    work(data);
    if (atomic_load_explicit(&books.errands, memory_order_relaxed))
        books_run_errands();
    books_unlock();
}

/* Locked. The thread whose call this is. */
static inline struct thread *books_caller(void)
{
    return books.acting_for ? books.acting_for : &this_thread;
}

static inline void cpu_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb" ::: "memory");
#endif
}

/* Locked. Drops the lock for a moment. */
void books_pause(void);

/* Locked. Drops the lock until *count, which the lock guards, has the value. */
void books_await(const unsigned *count, unsigned value);

static inline void books_await_zero(const unsigned *count)
{
    books_await(count, 0);
}

/* Locked. An address from the driver may be one that a dying context still has in the books. */
static inline void books_await_teardowns(void)
{
    if (books.teardowns && !this_thread.awaited)
        books_await_zero(&books.teardowns);
}

/* Locked, with no teardown under way. The library is about to use a context that the caller has
 * not named, and that another thread may therefore destroy. That waits for the end of the call. */
static inline void books_begin_foreign_call(void)
{
    books.foreign_calls++;
    books_caller()->awaited++;
}

/* Locked. */
static inline void books_end_foreign_call(void)
{
    books_caller()->awaited--;
    books.foreign_calls--;
}

/* Locked. */
static inline void books_change_layout(void)
{
    uint64_t epoch = atomic_load_explicit(&books.layout_epoch, memory_order_relaxed);
    atomic_store_explicit(&books.layout_epoch, epoch + 1, memory_order_relaxed);
}

/* ---- Records (books.c) ---- */

/* Locked. range is NULL for what the driver served. Returns NULL when host memory is out. */
struct block *books_add(uint64_t key, const struct request *request, struct range *range);

/* Counts what the driver served. */
void books_enter(uint64_t key, const struct request *request);

/* Locked. Ends the record, and leaves a pooled block's range to the caller. freed_at is NULL if
 * the block went with its context. */
void books_remove(struct block *block, struct stack *freed_at, CUstream stream);

/* Locked. The same, by anyone but the call that is freeing the block. While books.evictions stands
 * still, that call can trust its pointer across an unlock. */
void books_evict(struct block *block, struct stack *freed_at);

/* Locked. Keeps the record of a block whose memory has gone. */
void books_orphan(struct block *block);

/* Locked. */
void books_trace_failure(const struct request *request);

/* Locked. The block, if key still has the record that had this serial. */
static inline struct block *books_find_again(uint64_t key, uint64_t serial)
{
    struct block *block = tracker_find(&books.tracker, key);
    return block && block->serial == serial ? block : NULL;
}

/* The serial of key's record, or 0. */
uint64_t books_serial_of(uint64_t key);

/* Locked. The live block that holds address, or NULL. Linear unless the block is pooled. */
struct block *books_find_holder(uint64_t address);

/* Where an address lies among the slabs. */
struct location {
    bool in_slab, in_block, is_pinned;
    bool is_leaving; /* freed on a stream that has yet to get there */
    uint64_t slab_base, slab_size;
    /* The block's. With no slab, base and size give the gap between slabs. */
    uint64_t base, size, serial;
    uint16_t flags;
    struct context *context;
};

struct location books_locate(uint64_t address);

#endif
