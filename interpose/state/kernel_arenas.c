#include "interpose/state/kernel_arenas.h"

#include "interpose/state/state.h"
#include "report/io/scratch.h"

#include <utlist.h>

struct record {
    UT_hash_handle hh;
    struct arena_row row;
    size_t capacity; /* the key starts here */
    int device;
    char name[];
};

GUARDED static struct record *records;
static struct arena_row *rows; /* newest first; never freed, since the report lists them all */

void kernel_arenas_add_to(struct snapshot *snapshot)
{
    for (const struct arena_row *row = rows; row; row = row->next) {
        struct arena_row *copy = scratch_take(sizeof *copy);
        if (!copy)
            return;
        *copy = *row;
        LL_PREPEND(snapshot->arenas, copy);
    }
}

LOCKED static struct arena_row *row_for(const char *name, int device, size_t capacity)
{
    size_t size = strlen(name) + 1;
    struct record *fresh = calloc(1, sizeof *fresh + size), *record;
    if (!fresh)
        return NULL;
    fresh->capacity = capacity;
    fresh->device = device;
    memcpy(fresh->name, name, size);
    const char *key = (const char *)fresh + offsetof(struct record, capacity);
    size_t length = (size_t)(fresh->name + size - key);
    HASH_FIND(hh, records, key, length, record);
    if (!record) {
        HASH_ADD_KEYPTR(hh, records, key, length, fresh);
        if (fresh->hh.tbl) {
            fresh->row = (struct arena_row){rows, fresh->name, device, capacity, 0};
            atomic_signal_fence(memory_order_release);
            return rows = &fresh->row;
        }
    }
    free(fresh);
    return record ? &record->row : NULL;
}

bool kernel_arenas_note(const char *name, int device, size_t capacity, size_t high_water)
{
    state_lock();
    struct arena_row *row = row_for(name, device, capacity);
    if (row && high_water > row->peak_bytes)
        row->peak_bytes = high_water;
    state_unlock();
    return row;
}
