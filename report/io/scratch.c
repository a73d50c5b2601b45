#include "report/io/scratch.h"

#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 16, RESERVE_BYTES = 256 << 10, CHUNK_BYTES = 1 << 20 };

struct chunk {
    struct chunk *next;
    size_t size;
};

/* Enough for the totals when the system has nothing left. */
static alignas(ALIGNMENT) char reserve[RESERVE_BYTES];
static struct chunk *chunks;
static char *cursor = reserve, *end = reserve + RESERVE_BYTES;
static bool ran_out;

static bool add_chunk(size_t size)
{
    size += sizeof(struct chunk) + CHUNK_BYTES;
    struct chunk *chunk =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        return false;
    *chunk = (struct chunk){chunks, size};
    chunks = chunk;
    cursor = (char *)(chunk + 1);
    end = (char *)chunk + size;
    return true;
}

void *scratch_take(size_t size)
{
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size > (size_t)(end - cursor) && !add_chunk(size)) {
        ran_out = true;
        return NULL;
    }
    void *memory = memset(cursor, 0, size);
    cursor += size;
    return memory;
}

char *scratch_copy(const char *text, size_t length)
{
    char *copy = scratch_take(length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

bool scratch_ran_out(void)
{
    return ran_out;
}

void scratch_clear(void)
{
    while (chunks) {
        struct chunk *chunk = chunks;
        chunks = chunk->next;
        munmap(chunk, chunk->size);
    }
    cursor = reserve;
    end = reserve + RESERVE_BYTES;
    ran_out = false;
}
