/* Blocks by key, in one array with linear probing. A look-up touches one cache line before the
 * block's own, and a removal no other block. A zeroed table is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct block_table {
    struct block_slot {
        uint64_t key; /* 0 if empty */
        struct block *block;
    } * slots;
    size_t count, capacity; /* probes do not wrap, so some slots follow the last home */
    unsigned shift;
};

static inline size_t table_home(const struct block_table *table, uint64_t key)
{
    return (key ^ key >> 29) * 0x9e3779b97f4a7c15 >> table->shift;
}

/* The key's slot, or the empty one where it would go. NULL if there are none. */
static inline struct block_slot *table_slot(const struct block_table *table, uint64_t key)
{
    struct block_slot *slot = table->slots ? &table->slots[table_home(table, key)] : NULL;
    while (slot && slot->key && slot->key != key)
        slot++;
    return slot;
}

/* key is not 0 and not in the table. False if host memory is out. */
bool table_add(struct block_table *table, uint64_t key, struct block *block);

void table_remove(struct block_table *table, uint64_t key);

/* The block before key's, or with 0 the last. A removal moves only those already passed. */
struct block *table_previous(const struct block_table *table, uint64_t key);
