/* The records of live blocks. */
#pragma once

#include "interpose/state/state.h"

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
    uint32_t padding;        /* see alloc/aligned.h */
    struct context *context; /* with which it goes; NULL if it outlives contexts */
    CUstream stream;         /* stream-ordered memory only */
    struct stack *stack;
};

/* What it takes of the limit, if the driver serves it. */
static inline uint64_t request_charge(const struct request *request)
{
    return space_of(request->kind) == SPACE_GPU ? request->size + request->padding : 0;
}

LOCKED static inline struct block *block_find(uint64_t key)
{
    return tracker_find(&state.tracker, key);
}

/* range is NULL for what the driver served. Returns NULL when host memory is out. */
LOCKED struct block *block_add(uint64_t key, const struct request *request, struct range *range);

/* Counts what the driver served. */
void block_add_unpooled(uint64_t key, const struct request *request);

/* Ends the record, and leaves a pooled block's range to the caller. freed_at is NULL if
 * the block went with its context. */
LOCKED void block_remove(struct block *block, struct stack *freed_at, CUstream stream);

/* The same, by anyone but the call that is freeing the block. While state.evictions stands
 * still, that call can trust its pointer across an unlock. */
LOCKED void block_evict(struct block *block, struct stack *freed_at);

/* Keeps the record of a block whose memory has gone. */
LOCKED void block_orphan(struct block *block);

LOCKED void block_trace_failure(const struct request *request);

/* The block, if key still has the record that had this serial. */
LOCKED static inline struct block *block_find_again(uint64_t key, uint64_t serial)
{
    struct block *block = block_find(key);
    return block && block->serial == serial ? block : NULL;
}

/* Returns a pooled block's range, after its record has ended. */
LOCKED static inline void range_free(struct range *range, bool may_be_in_use)
{
    (may_be_in_use ? pool_quarantine : pool_free)(range);
}

/* The serial of key's record, or 0. */
uint64_t block_serial_of(uint64_t key);

/* The live block that holds address, or NULL. Linear unless the block is pooled. */
LOCKED struct block *block_find_holder(uint64_t address);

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

struct location block_locate(uint64_t address);
