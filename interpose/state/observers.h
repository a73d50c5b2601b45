/* The program's callbacks on allocation and free. */
#pragma once

#include "cudapool.h"
#include "interpose/state/state.h"

/* What is kept of a block to announce it once the lock has gone. */
struct block_event {
    uint64_t key, size;
    enum kind kind;
    int device;
    uint16_t flags;
};

LOCKED static inline struct block_event block_event_of(const struct block *block)
{
    const struct origin *origin = &block->site->origin;
    return (struct block_event){block->key, block->size, origin->kind, origin->device,
                                block->flags};
}

/* False if there is no room, or no such observer. */
bool observers_add(cudapool_observer observer, void *user);
bool observers_remove(cudapool_observer observer, void *user);

extern atomic_uint observer_count;

static inline bool observers_any(void)
{
    return atomic_load_explicit(&observer_count, memory_order_relaxed);
}

NOINLINE void observers_announce(cudapool_event type, const struct block_event *event);
