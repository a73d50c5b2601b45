/* Free ranges by size: a two-level segregated fit (TLSF). Every operation takes constant time.
 * A zeroed index is empty. It owns no range and takes no lock. */
#pragma once

#include "pool/range.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    RANGE_INDEX_LEVELS = 52,
    RANGE_INDEX_STEPS = 32,
    RANGE_INDEX_BINS = RANGE_INDEX_LEVELS * RANGE_INDEX_STEPS
};

struct range_index {
    uint64_t levels_in_use;
    uint32_t steps_in_use[RANGE_INDEX_LEVELS];
    struct range *heads[RANGE_INDEX_BINS];
};

/* Sizes are multiples of 512. A range keeps its size while it is in the index. */
void range_index_insert(struct range_index *index, struct range *range);
void range_index_remove(struct range_index *index, struct range *range);

/* A range of at least size bytes from the lowest class that offers one, or NULL. It stays in the
 * index. */
struct range *range_index_find(const struct range_index *index, uint64_t size);

/* True if range is first in its class. */
bool range_index_starts_with(const struct range_index *index, const struct range *range);

/* Checks links, classes and bitmaps, and counts the ranges. */
bool range_index_check(const struct range_index *index, size_t *count);
