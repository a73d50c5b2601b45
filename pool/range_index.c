#include "pool/range_index.h"

enum {
    UNIT_BITS = 9,
    STEP_BITS = 5,
    /* A request's own class may hold ranges that are too small. Plain TLSF skips it, and would
     * then miss the block of the same size that was just freed. */
    OWN_CLASS_TRIES = 8
};

static uint32_t class_of(uint64_t size)
{
    uint64_t units = size >> UNIT_BITS;
    /* The first level is linear. A branch for it would mispredict on mixed sizes. */
    uint32_t shift = (uint32_t)(63 - __builtin_clzll(units | RANGE_INDEX_STEPS)) - STEP_BITS;
    return shift * RANGE_INDEX_STEPS + (uint32_t)(units >> shift);
}

void range_index_insert(struct range_index *index, struct range *range)
{
    uint32_t bin = class_of(range->size);

    range->prev_free = NULL;
    range->next_free = index->heads[bin];
    if (range->next_free)
        range->next_free->prev_free = range;
    index->heads[bin] = range;
    index->steps_in_use[bin / RANGE_INDEX_STEPS] |= 1U << bin % RANGE_INDEX_STEPS;
    index->levels_in_use |= 1ULL << bin / RANGE_INDEX_STEPS;
}

void range_index_remove(struct range_index *index, struct range *range)
{
    if (range->next_free)
        range->next_free->prev_free = range->prev_free;
    if (range->prev_free) {
        range->prev_free->next_free = range->next_free;
        return;
    }
    uint32_t bin = class_of(range->size), level = bin / RANGE_INDEX_STEPS;
    index->heads[bin] = range->next_free;
    if (range->next_free)
        return;
    index->steps_in_use[level] &= ~(1U << bin % RANGE_INDEX_STEPS);
    if (!index->steps_in_use[level])
        index->levels_in_use &= ~(1ULL << level);
}

static struct range *first_above(const struct range_index *index, uint32_t bin)
{
    uint32_t level = bin / RANGE_INDEX_STEPS;
    uint32_t steps = index->steps_in_use[level] & (~1U << bin % RANGE_INDEX_STEPS);
    if (!steps) {
        uint64_t levels = index->levels_in_use & (~1ULL << level);
        if (!levels)
            return NULL;
        level = (uint32_t)__builtin_ctzll(levels);
        steps = index->steps_in_use[level];
    }
    return index->heads[level * RANGE_INDEX_STEPS + (uint32_t)__builtin_ctz(steps)];
}

struct range *range_index_find(const struct range_index *index, uint64_t size)
{
    if (!index->levels_in_use)
        return NULL;
    uint32_t bin = class_of(size);
    struct range *best = NULL, *range = index->heads[bin];
    for (int tries = 0; range && tries < OWN_CLASS_TRIES; tries++, range = range->next_free) {
        if (range->size == size)
            return range;
        if (range->size > size && (!best || range->size < best->size))
            best = range;
    }
    return best ? best : first_above(index, bin);
}

bool range_index_starts_with(const struct range_index *index, const struct range *range)
{
    return index->heads[class_of(range->size)] == range;
}

bool range_index_check(const struct range_index *index, size_t *count)
{
    for (uint32_t bin = 0; bin < RANGE_INDEX_BINS; bin++) {
        uint32_t level = bin / RANGE_INDEX_STEPS, steps = index->steps_in_use[level];
        if ((steps >> bin % RANGE_INDEX_STEPS & 1) != (index->heads[bin] != NULL) ||
            (index->levels_in_use >> level & 1) != (steps != 0))
            return false;
        const struct range *previous = NULL;
        for (const struct range *range = index->heads[bin]; range; range = range->next_free) {
            if (range->prev_free != previous || range->state != RANGE_FREE ||
                class_of(range->size) != bin)
                return false;
            previous = range;
            ++*count;
        }
    }
    return true;
}
