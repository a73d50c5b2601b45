#include "interpose/arenas.h"

#include "cudapool.h"
#include "interpose/books.h"
#include "interpose/session.h"
#include "report/arena.h"

#include <utlist.h>

static struct arena_row *rows; /* newest first; never freed */

void arenas_add_to(struct snapshot *snapshot)
{
    for (const struct arena_row *row = rows; row; row = row->next) {
        struct arena_row *copy = arena_take(sizeof *copy);
        if (!copy)
            return;
        *copy = *row;
        LL_PREPEND(snapshot->arenas, copy);
    }
}

/* Locked. */
static struct arena_row *row_for(const char *name, int device, size_t capacity)
{
    struct arena_row *row = rows;
    for (; row; row = row->next)
        if (row->device == device && row->capacity_bytes == capacity && !strcmp(row->name, name))
            return row;
    size_t size = strlen(name) + 1;
    row = malloc(sizeof *row + size);
    if (row) {
        *row = (struct arena_row){rows, memcpy(row + 1, name, size), device, capacity, 0};
        rows = row;
    }
    return row;
}

EXPORT cudapool_status cudapool_note_arena(const char *name, int device, size_t capacity,
                                           size_t high_water)
{
    if (!name || device < 0)
        return CUDAPOOL_ERROR_INVALID_VALUE;
    if (session_is_forked)
        return CUDAPOOL_ERROR_NOT_INITIALIZED;
    books_lock();
    struct arena_row *row = row_for(name, device, capacity);
    if (row && high_water > row->peak_bytes)
        row->peak_bytes = high_water;
    books_unlock();
    return row ? CUDAPOOL_SUCCESS : CUDAPOOL_ERROR_OUT_OF_MEMORY;
}
