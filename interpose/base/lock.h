/* A combining lock: a thread that finds it taken can leave its work for the holder to do. Moving
 * the guarded data to its own core's cache would cost many times the work itself. */
#pragma once

#include "interpose/base/compiler.h"
#include "interpose/base/thread.h"

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>

struct LOCK_RULE(capability("mutex")) combining_lock {
    alignas(64) atomic_bool is_held;
    atomic_bool is_reserved; /* for a thread that has waited long; the others stand back */
    alignas(64) struct lock_request *_Atomic requests;
    alignas(64) struct thread *requester; /* whose work the holder is doing, or NULL */
};

NOINLINE void lock_acquire_slowly(struct combining_lock *lock);
NOINLINE void lock_serve_requests(struct combining_lock *lock);
NOINLINE void lock_request(struct combining_lock *lock, void (*work)(void *), void *data);

/* Signal-safe. */
bool lock_acquire_within(struct combining_lock *lock, unsigned milliseconds);

/* Lets other threads have it for a moment. */
void lock_pause(struct combining_lock *lock);

static inline bool lock_try(struct combining_lock *lock)
{
    assert(!this_thread.holds_lock);
    this_thread.holds_lock = true;
    return !atomic_load_explicit(&lock->is_reserved, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
}

static inline void lock_acquire(struct combining_lock *lock)
{
    if (!lock_try(lock))
        lock_acquire_slowly(lock);
}

static inline void lock_release(struct combining_lock *lock)
{
    assert(lock->is_held && !lock->requester);
    atomic_store_explicit(&lock->is_held, false, memory_order_release);
    this_thread.holds_lock = false;
}

/* Has work called with the lock held, by this thread or the holder. work must not drop it. */
static ALWAYS_INLINE void lock_combine(struct combining_lock *lock, void (*work)(void *),
                                       void *data)
{
    if (atomic_load_explicit(&lock->requests, memory_order_relaxed) || !lock_try(lock)) {
        lock_request(lock, work, data);
        return;
    }
    work(data);
    if (atomic_load_explicit(&lock->requests, memory_order_relaxed))
        lock_serve_requests(lock);
    lock_release(lock);
}
