/* The records of what the driver makes besides blocks, in a tracker of their own. Sizes are the
 * GPU memory that an object has been seen to take. */
#pragma once

#include "interpose/state/blocks.h"

static inline uint64_t object_key(enum kind kind, uint64_t handle)
{
    return handle ^ (uint64_t)kind << 56;
}

LOCKED static inline struct block *object_under(uint64_t key)
{
    return tracker_find(&state.objects, key);
}

/* Replaces any record under key. The object goes with context, unless that is NULL. */
LOCKED struct block *object_add(uint64_t key, const struct request *request);

/* object may be NULL. These return the size that it had. */
LOCKED uint64_t object_remove(struct block *object);
uint64_t object_end(uint64_t key);

/* bytes may be negative. object may be NULL. */
LOCKED void object_grow(struct block *object, int64_t bytes);

/* The same for bytes that a sample has shown, and that the device's remainder still holds. */
LOCKED void object_explain(struct block *object, int64_t bytes);

/* The call that made or used it could not be measured. What the next sample cannot otherwise
 * explain is its. object may be NULL. */
LOCKED void object_defer(const struct block *object);
LOCKED void object_guess(struct block *object, int64_t bytes); /* with a size until then */
LOCKED void objects_settle(int device, int64_t bytes);

/* Returns the part of some new memory that is the kernel heap, if one is due and fits. */
LOCKED int64_t objects_claim_heap(struct context *context, int64_t new_bytes);

/* The context's one record of this kind, made under stack if there is none. May be NULL. */
LOCKED struct block *object_of_context(struct context *context, enum kind kind,
                                       struct stack *stack);

LOCKED void objects_forget(const struct context *context);

/* ---- Aliases: other keys that lead to an object, and go when it does ---- */

LOCKED void alias_add(uint64_t key, struct block *object);
LOCKED struct block *alias_find(uint64_t key);

/* ---- Exported descriptors ---- */

/* Marks the open file, so that another with the same number is not taken for it. */
void descriptor_mark(int descriptor);

/* Ends the records of those that the program has closed. */
void descriptors_sweep(void);
