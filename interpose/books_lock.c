/* A spin lock that ends in sleep. Unlocking is a plain store, which a futex lock cannot offer, and
 * it can be tried from a signal handler. */
#include "interpose/books.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SPIN_ROUNDS = 24,
    YIELD_ROUNDS = 40,
    LONGEST_PAUSE = 128,
    NAP_NS = 50000,
    ERRAND_PAUSES = 16, /* between a sender's tries of the lock */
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

void books_lock_slowly(void)
{
    /* Backing off lets the holder come round again while the books are in its cache. */
    for (unsigned round = 0, pauses = 4; !try_lock(); round += round < YIELD_ROUNDS) {
        if (round < SPIN_ROUNDS) {
            for (unsigned i = 0; i < pauses; i++)
                cpu_pause();
            pauses += pauses < LONGEST_PAUSE ? pauses : 0;
        } else if (round < YIELD_ROUNDS) {
            sched_yield();
        } else {
            nap(NAP_NS);
        }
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

void books_await_zero(const unsigned *count)
{
    while (*count) {
        books_unlock();
        nap(NAP_NS);
        books_lock();
    }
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
    for (unsigned round = 0;; round += round < 4 * YIELD_ROUNDS) {
        for (int i = 0; i < ERRAND_PAUSES; i++, cpu_pause())
            if (atomic_load_explicit(&errand.is_done, memory_order_acquire))
                return;
        if (try_lock()) {
            books_run_errands();
            atomic_store_explicit(&books.lock, false, memory_order_release);
        } else if (round >= 4 * YIELD_ROUNDS) {
            nap(NAP_NS);
        } else if (round >= 4 * SPIN_ROUNDS) {
            sched_yield();
        }
    }
}
