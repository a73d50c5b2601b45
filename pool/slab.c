#include "pool/slab.h"

#include <stdlib.h>

enum { LONGEST_WALK = 128 };

/* If host memory is out, look-ups go on walking. */
static void add_map(struct slab *slab)
{
    uint64_t words = ((slab->size - 1) >> SLAB_UNIT_BITS) / 64 + 1,
             summary_words = (words + 63) / 64;
    slab->map = calloc(1, sizeof *slab->map + (words + summary_words) * sizeof(uint64_t));
    if (!slab->map)
        return;
    slab->map->summary = slab->map->starts + words;
    for (const struct range *range = slab->lowest; range; range = range->above)
        if (range->state == RANGE_LIVE)
            slab_mark_start(slab, range->address);
}

static uint64_t highest_bit(uint64_t bits)
{
    return (uint64_t)(63 - __builtin_clzll(bits));
}

uint64_t slab_mapped_start_below(const struct slab *slab, uint64_t address)
{
    const struct start_map *map = slab->map;

    uint64_t unit = (address - slab->base) >> SLAB_UNIT_BITS, word = unit / 64;
    uint64_t bits = map->starts[word] & (~0ULL >> (63 - unit % 64));
    if (!bits) {
        uint64_t group = word / 64, words = map->summary[group] & ((1ULL << word % 64) - 1);
        while (!words && group > 0)
            words = map->summary[--group];
        if (!words)
            return 0;
        word = group * 64 + highest_bit(words);
        bits = map->starts[word];
    }
    return slab->base + ((word * 64 + highest_bit(bits)) << SLAB_UNIT_BITS);
}

uint64_t slab_start_below(struct slab *slab, uint64_t address)
{
    if (slab->map)
        return slab_mapped_start_below(slab, address);
    uint64_t start = 0, steps = 0;
    for (const struct range *range = slab->lowest; range && range->address <= address;
         range = range->above, steps++)
        if (range->state == RANGE_LIVE)
            start = range->address;
    if (steps > LONGEST_WALK)
        add_map(slab);
    return start;
}
