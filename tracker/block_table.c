#include "tracker/block_table.h"

#include <stdlib.h>

enum { LEAST_BITS = 6 };

/* The very last stays empty, and ends every probe. */
static size_t length_of(const struct block_table *table)
{
    return table->capacity + table->capacity / 16 + 16;
}

static bool place(struct block_table *table, uint64_t key, struct block *block)
{
    struct block_slot *slot = table_slot(table, key);
    if (!slot || slot == table->slots + length_of(table) - 1)
        return false;
    *slot = (struct block_slot){key, block};
    table->count++;
    return true;
}

__attribute__((noinline)) static bool resize(struct block_table *table, unsigned bits)
{
    struct block_table fresh = {.capacity = (size_t)1 << bits, .shift = 64 - bits};
    if (!(fresh.slots = calloc(length_of(&fresh), sizeof *fresh.slots)))
        return false;
    for (size_t i = 0; table->slots && i < length_of(table); i++)
        if (table->slots[i].key && !place(&fresh, table->slots[i].key, table->slots[i].block)) {
            free(fresh.slots);
            return false;
        }
    free(table->slots);
    *table = fresh;
    return true;
}

bool table_add(struct block_table *table, uint64_t key, struct block *block)
{
    unsigned bits = 64 - table->shift;
    /* It shrinks here and not on removal, which would upset a walk. */
    if (2 * table->count >= table->capacity)
        resize(table, table->slots ? bits + 1 : LEAST_BITS);
    else if (16 * table->count < table->capacity && bits > LEAST_BITS)
        resize(table, bits - 1);
    return place(table, key, block) ||
           (table->slots && resize(table, 65 - table->shift) && place(table, key, block));
}

void table_remove(struct block_table *table, uint64_t key)
{
    struct block_slot *hole = table_slot(table, key);
    for (struct block_slot *slot = hole + 1; slot->key; slot++)
        if (table->slots + table_home(table, slot->key) <= hole) {
            *hole = *slot;
            hole = slot;
        }
    *hole = (struct block_slot){0};
    table->count--;
}

struct block *table_previous(const struct block_table *table, uint64_t key)
{
    if (!table->count)
        return NULL;
    const struct block_slot *slot = key ? table_slot(table, key) : table->slots + length_of(table);
    while (slot > table->slots)
        if ((--slot)->key)
            return slot->block;
    return NULL;
}
