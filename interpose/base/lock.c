/* A spin lock that ends in sleep. Unlocking is a plain store, which a futex lock cannot offer, and
 * it can be tried from a signal handler.
 *
 * A thread that has waited some microseconds reserves the next turn. A strict queue would be as
 * fair, but with more threads than cores it moves at the scheduler's pace. */
#include "interpose/base/lock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENT_ROUNDS = 8, /* before a thread reserves the lock */
    SPIN_ROUNDS = 24,
    YIELD_ROUNDS = 40,
    LONGEST_PAUSE = 128,
    NAP_NS = 50000,
    SHORT_PAUSE = 16,
    MAX_REQUESTS = 256, /* in one turn, so that the helping thread gets back to its program */
};

/* It lives on its sender's stack. */
struct lock_request {
    alignas(64) struct lock_request *next;
    void (*work)(void *);
    void *data;
    struct thread *sender;
    atomic_bool is_done;
};

static bool try_lock(struct combining_lock *lock)
{
    return !atomic_load_explicit(&lock->is_held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
}

static void nap(long nanoseconds)
{
    /* nanosleep itself is a cancellation point. */
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

/* A holder that takes this long has lost its core, and may need ours. */
static void give_way(unsigned round)
{
    if (round >= YIELD_ROUNDS)
        nap(NAP_NS);
    else if (round >= SPIN_ROUNDS)
        sched_yield();
}

static bool try_in_turn(struct combining_lock *lock, unsigned round)
{
    if (atomic_load_explicit(&lock->is_reserved, memory_order_relaxed))
        return false;
    if (round < PATIENT_ROUNDS)
        return try_lock(lock);
    if (atomic_exchange(&lock->is_reserved, true))
        return false;
    for (unsigned tries = 0; !try_lock(lock); tries++) {
        for (int i = 0; i < SHORT_PAUSE; i++)
            cpu_pause();
        give_way(tries / 4);
    }
    atomic_store_explicit(&lock->is_reserved, false, memory_order_relaxed);
    return true;
}

void lock_acquire_slowly(struct combining_lock *lock)
{
    /* Backing off lets the holder come round again while the data is in its cache. */
    for (unsigned round = 0, pauses = 4; !try_in_turn(lock, round); round++) {
        for (unsigned i = 0; i < pauses; i++)
            cpu_pause();
        pauses += pauses < LONGEST_PAUSE ? pauses : 0;
        give_way(round);
    }
}

bool lock_acquire_within(struct combining_lock *lock, unsigned milliseconds)
{
    for (unsigned long waited = 0; waited < milliseconds * 1000000UL; waited += 2UL * NAP_NS) {
        for (int i = 0; i < LONGEST_PAUSE; i++, cpu_pause())
            if (try_lock(lock))
                return true;
        nap(NAP_NS);
    }
    return false;
}

void lock_pause(struct combining_lock *lock)
{
    lock_release(lock);
    nap(NAP_NS);
    lock_acquire(lock);
}

void lock_serve_requests(struct combining_lock *lock)
{
    unsigned count = 0;
    while (count < MAX_REQUESTS && atomic_load_explicit(&lock->requests, memory_order_relaxed)) {
        struct lock_request *request =
            atomic_exchange_explicit(&lock->requests, NULL, memory_order_acquire);
        for (struct lock_request *next; request; request = next, count++) {
            next = request->next;
            __builtin_prefetch(next, 1);
            __builtin_prefetch(request->data, 1);
            lock->requester = request->sender;
            request->work(request->data);
            atomic_store_explicit(&request->is_done, true, memory_order_release);
        }
    }
    lock->requester = NULL;
}

static bool is_done_soon(struct lock_request *request)
{
    for (int i = 0; i < SHORT_PAUSE; i++, cpu_pause())
        if (atomic_load_explicit(&request->is_done, memory_order_acquire))
            return true;
    return false;
}

void lock_request(struct combining_lock *lock, void (*work)(void *), void *data)
{
    (void)thread_id(); /* for the trace, which another thread may write for us */
    struct lock_request request = {lock->requests, work, data, &this_thread, false};
    this_thread.holds_lock = true;
    while (!atomic_compare_exchange_weak(&lock->requests, &request.next, &request))
        ;
    for (unsigned tries = 0; !is_done_soon(&request); tries++) {
        if (try_in_turn(lock, tries / 4)) {
            lock_serve_requests(lock);
            atomic_store_explicit(&lock->is_held, false, memory_order_release);
        } else {
            give_way(tries / 4);
        }
    }
    this_thread.holds_lock = false;
}
