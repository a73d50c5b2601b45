#include "heap.h"

#include <string.h>

enum { MOST_BLOCKS = 1 << 18 };

size_t device_bytes(void)
{
    size_t total;
    MUST(cuDeviceTotalMem(&total, 0));
    return total;
}

size_t free_bytes(void)
{
    size_t available, total;
    MUST(cuMemGetInfo(&available, &total));
    return available;
}

bool heap_add(struct heap *heap, size_t size)
{
    if (!heap->blocks)
        heap->blocks = calloc(MOST_BLOCKS, sizeof *heap->blocks);
    if (!heap->blocks || heap->count == MOST_BLOCKS)
        abort();
    CUdeviceptr address;
    CUresult status = cuMemAlloc(&address, size);
    if (status == CUDA_ERROR_OUT_OF_MEMORY)
        return false;
    MUST(status);
    heap->blocks[heap->count++] = (struct heap_block){address, size};
    heap->bytes += size;
    return true;
}

void heap_fill(struct heap *heap, size_t size)
{
    while (heap_add(heap, size))
        continue;
}

static void free_block(struct heap *heap, size_t index)
{
    MUST(cuMemFree(heap->blocks[index].address));
    heap->bytes -= heap->blocks[index].size;
}

void heap_thin(struct heap *heap, size_t keep_every)
{
    size_t kept = 0;
    for (size_t i = 0; i < heap->count; i++) {
        if (i % keep_every == 0)
            heap->blocks[kept++] = heap->blocks[i];
        else
            free_block(heap, i);
    }
    heap->count = kept;
}

void heap_free_range(struct heap *heap, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        free_block(heap, i);
    heap->count -= count;
    memmove(heap->blocks + first, heap->blocks + first + count,
            (heap->count - first) * sizeof *heap->blocks);
}

void heap_free(struct heap *heap)
{
    heap_free_range(heap, 0, heap->count);
    free(heap->blocks);
    *heap = (struct heap){0};
}
