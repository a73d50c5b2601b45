#include "interpose/state/observers.h"

#include "interpose/state/blocks.h"

enum { MAX_OBSERVERS = 16 };

GUARDED static struct observer {
    cudapool_observer function;
    void *user;
    unsigned callers;
} observers[MAX_OBSERVERS];

atomic_uint observer_count;

void observers_announce(cudapool_event type, const struct block_event *event)
{
    if (!observers_any() || event->flags & BLOCK_UNOBSERVED ||
        handle_of(event->key) != event->key ||
        (this_thread.in_observer && type == CUDAPOOL_EVENT_ALLOCATE))
        return;
    cudapool_block block = {(void *)event->key, event->size, (cudapool_kind)event->kind,
                            event->device};
    bool was_inside = this_thread.in_observer;
    this_thread.in_observer = true;
    state_lock();
    for (struct observer *slot = observers; slot < observers + MAX_OBSERVERS; slot++) {
        struct observer observer = *slot;
        if (!observer.function)
            continue;
        slot->callers++;
        state_unlock();
        observer.function(type, &block, observer.user);
        state_lock();
        slot->callers--;
    }
    state_unlock();
    this_thread.in_observer = was_inside;
}

bool observers_add(cudapool_observer observer, void *user)
{
    state_lock();
    struct observer *slot = observers;
    while (slot < observers + MAX_OBSERVERS && (slot->function || slot->callers))
        slot++;
    bool has_room = slot < observers + MAX_OBSERVERS;
    if (has_room) {
        *slot = (struct observer){observer, user, 0};
        observer_count++;
    }
    state_unlock();
    return has_room;
}

bool observers_remove(cudapool_observer observer, void *user)
{
    state_lock();
    struct observer *slot = observers;
    while (slot < observers + MAX_OBSERVERS && (slot->function != observer || slot->user != user))
        slot++;
    bool is_found = observer && slot < observers + MAX_OBSERVERS;
    if (is_found) {
        slot->function = NULL;
        observer_count--;
        if (!this_thread.in_observer)
            state_await(&slot->callers, 0);
    }
    state_unlock();
    return is_found;
}
