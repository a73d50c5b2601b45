/* A spin lock that ends in sleep. Unlocking is a plain store, which a futex lock cannot offer, and
 * it can be tried from a signal handler.
 *
 * A thread that has waited some microseconds reserves the next turn. A strict queue would be as
 * fair, but with more threads than cores it moves at the scheduler's pace. */
#include "interpose/books.h"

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
    MOST_ERRANDS = 256, /* in one turn, so that the helping thread gets back to its program */
};

/* It lives on its sender's stack. */
struct errand {
    alignas(64) struct errand *next;
    void (*work)(void *);
    void *data;
    struct thread *sender;
    atomic_bool is_done;
};

static bool try_lock(void)
{
    return !atomic_load_explicit(&books.lock, memory_order_relaxed) &&
           !atomic_exchange_explicit(&books.lock, true, memory_order_acquire);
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

static bool try_in_turn(unsigned round)
{
    if (atomic_load_explicit(&books.is_reserved, memory_order_relaxed))
        return false;
    if (round < PATIENT_ROUNDS)
        return try_lock();
    if (atomic_exchange(&books.is_reserved, true))
        return false;
    for (unsigned tries = 0; !try_lock(); tries++) {
        for (int i = 0; i < SHORT_PAUSE; i++)
            cpu_pause();
        give_way(tries / 4);
    }
    atomic_store_explicit(&books.is_reserved, false, memory_order_relaxed);
    return true;
}

void books_lock_slowly(void)
{
    /* Backing off lets the holder come round again while the books are in its cache. */
    for (unsigned round = 0, pauses = 4; !try_in_turn(round); round++) {
        for (unsigned i = 0; i < pauses; i++)
            cpu_pause();
        pauses += pauses < LONGEST_PAUSE ? pauses : 0;
        give_way(round);
    }
}

bool books_lock_within(unsigned milliseconds)
{
    for (unsigned long waited = 0; waited < milliseconds * 1000000UL; waited += 2UL * NAP_NS) {
        for (int i = 0; i < LONGEST_PAUSE; i++, cpu_pause())
            if (try_lock())
                return true;
        nap(NAP_NS);
    }
    return false;
}

void books_pause(void)
{
    books_unlock();
    nap(NAP_NS);
    books_lock();
}

void books_await(const unsigned *count, unsigned value)
{
    while (*count != value)
        books_pause();
}

void books_run_errands(void)
{
    unsigned count = 0;
    while (count < MOST_ERRANDS && atomic_load_explicit(&books.errands, memory_order_relaxed)) {
        struct errand *errand =
            atomic_exchange_explicit(&books.errands, NULL, memory_order_acquire);
        for (struct errand *next; errand; errand = next, count++) {
            next = errand->next;
            __builtin_prefetch(next, 1);
            __builtin_prefetch(errand->data, 1);
            books.acting_for = errand->sender;
            errand->work(errand->data);
            atomic_store_explicit(&errand->is_done, true, memory_order_release);
        }
    }
    books.acting_for = NULL;
}

void books_send_errand(void (*work)(void *), void *data)
{
    (void)thread_id(); /* for the trace, which another thread may write for us */
    struct errand errand = {books.errands, work, data, &this_thread, false};
    while (!atomic_compare_exchange_weak(&books.errands, &errand.next, &errand))
        ;
    for (unsigned tries = 0;; tries++) {
        for (int i = 0; i < SHORT_PAUSE; i++, cpu_pause())
            if (atomic_load_explicit(&errand.is_done, memory_order_acquire))
                return;
        if (try_in_turn(tries / 4)) {
            books_run_errands();
            atomic_store_explicit(&books.lock, false, memory_order_release);
        } else {
            give_way(tries / 4);
        }
    }
}
