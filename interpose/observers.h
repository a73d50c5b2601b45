/* The program's callbacks on allocation and free. */
#ifndef INTERPOSE_OBSERVERS_H
#define INTERPOSE_OBSERVERS_H

#include "cudapool.h"
#include "interpose/books.h"

/* What is kept of a block to announce it once the lock has gone. */
struct sighting {
    uint64_t key, size;
    enum kind kind;
    int device;
    uint16_t flags;
};

/* Locked. */
static inline struct sighting sighting_of(const struct block *block)
{
    const struct origin *origin = &block->site->origin;
    return (struct sighting){block->key, block->size, origin->kind, origin->device, block->flags};
}

extern atomic_uint observer_count;

static inline bool observers_any(void)
{
    return atomic_load_explicit(&observer_count, memory_order_relaxed);
}

RARE void observers_announce(cudapool_event event, const struct sighting *sighting);

#endif
