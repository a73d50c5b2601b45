/* Every slab of every pool, by address. A zeroed directory is empty. It takes no lock.
 * A sorted array is enough: it changes only beside a backend call, which costs far more. */
#pragma once

#include "pool/slab.h"

#include <stddef.h>

struct directory_entry {
    uint64_t base;
    struct slab *slab;
};

struct directory {
    struct directory_entry *entries;
    size_t count, capacity;
};

/* False when host memory is out. */
bool directory_add(struct directory *directory, struct slab *slab);
void directory_remove(struct directory *directory, const struct slab *slab);

/* The slab that holds address, or NULL. */
struct slab *directory_find(const struct directory *directory, uint64_t address);

/* The widest slab-free interval [*low, *high) around an address that no slab holds. */
void directory_gap(const struct directory *directory, uint64_t address, uint64_t *low,
                   uint64_t *high);
