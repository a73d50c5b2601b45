#include "pool/directory.h"

#include <stdlib.h>
#include <string.h>

static size_t first_above(const struct directory *directory, uint64_t address)
{
    size_t low = 0, high = directory->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (directory->entries[middle].base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool directory_add(struct directory *directory, struct slab *slab)
{
    if (directory->count == directory->capacity) {
        size_t capacity = directory->capacity ? 2 * directory->capacity : 64;
        struct directory_entry *entries = realloc(directory->entries, capacity * sizeof *entries);
        if (!entries)
            return false;
        directory->entries = entries;
        directory->capacity = capacity;
    }
    size_t position = first_above(directory, slab->base);
    struct directory_entry *entry = &directory->entries[position];
    memmove(entry + 1, entry, (directory->count++ - position) * sizeof *entry);
    *entry = (struct directory_entry){slab->base, slab};
    return true;
}

void directory_remove(struct directory *directory, const struct slab *slab)
{
    size_t position = first_above(directory, slab->base) - 1;
    /* Two slabs share a base if the backend lost the first without our hearing of it. */
    while (directory->entries[position].slab != slab)
        position--;
    struct directory_entry *entry = &directory->entries[position];
    memmove(entry, entry + 1, (--directory->count - position) * sizeof *entry);
}

struct slab *directory_find(const struct directory *directory, uint64_t address)
{
    size_t above = first_above(directory, address);
    if (above == 0)
        return NULL;
    struct slab *slab = directory->entries[above - 1].slab;
    return address - slab->base < slab->size ? slab : NULL;
}

void directory_gap(const struct directory *directory, uint64_t address, uint64_t *low,
                   uint64_t *high)
{
    size_t above = first_above(directory, address);
    const struct slab *below = above ? directory->entries[above - 1].slab : NULL;
    *low = below ? below->base + below->size : 0;
    *high = above < directory->count ? directory->entries[above].base : UINT64_MAX;
}
