#include "interpose/observers.h"

#include "interpose/entry.h"

enum { MOST_OBSERVERS = 16 };

/* The books' lock guards these. */
static struct observer {
    cudapool_observer function;
    void *user;
    unsigned callers;
} observers[MOST_OBSERVERS];

atomic_uint observer_count;

void observers_announce(cudapool_event event, const struct sighting *sighting)
{
    if (!observers_any() || sighting->flags & BLOCK_UNOBSERVED ||
        handle_of(sighting->key) != sighting->key ||
        (this_thread.in_observer && event == CUDAPOOL_EVENT_ALLOCATE))
        return;
    cudapool_block block = {(void *)sighting->key, sighting->size, (cudapool_kind)sighting->kind,
                            sighting->device};
    bool was_inside = this_thread.in_observer;
    this_thread.in_observer = true;
    books_lock();
    for (struct observer *slot = observers; slot < observers + MOST_OBSERVERS; slot++) {
        struct observer observer = *slot;
        if (!observer.function)
            continue;
        slot->callers++;
        books_unlock();
        observer.function(event, &block, observer.user);
        books_lock();
        slot->callers--;
    }
    books_unlock();
    this_thread.in_observer = was_inside;
}

EXPORT cudapool_status cudapool_add_observer(cudapool_observer observer, void *user)
{
    if (!observer)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    books_lock();
    struct observer *slot = observers;
    while (slot < observers + MOST_OBSERVERS && (slot->function || slot->callers))
        slot++;
    bool has_room = slot < observers + MOST_OBSERVERS;
    if (has_room) {
        *slot = (struct observer){observer, user, 0};
        observer_count++;
    }
    books_unlock();
    return has_room ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_OUT_OF_MEMORY;
}

EXPORT cudapool_status cudapool_remove_observer(cudapool_observer observer, void *user)
{
    ENTRY_GUARD(CUDAPOOL_ERROR_NOT_INITIALIZED);
    books_lock();
    struct observer *slot = observers;
    while (slot < observers + MOST_OBSERVERS && (slot->function != observer || slot->user != user))
        slot++;
    bool is_found = observer && slot < observers + MOST_OBSERVERS;
    if (is_found) {
        slot->function = NULL;
        observer_count--;
        if (!this_thread.in_observer)
            books_await_zero(&slot->callers);
    }
    books_unlock();
    return is_found ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_NOT_FOUND;
}
