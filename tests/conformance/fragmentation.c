/* Workloads built to leave a pool with holes that it cannot use. Each prints how many bytes it
 * holds when the device is full. Sizes scale with the device, to keep the number of calls low. */
#include "heap.h"

static size_t share_of_device(size_t parts)
{
    return (device_bytes() / parts / (2 * MIB) + 1) * 2 * MIB;
}

static void finish(struct heap *heap)
{
    heap_fill(heap, share_of_device(200));
    figure("fitted", heap->bytes);
    heap_free(heap);
}

CASE(exhaustion, fragment_checkerboard, ANY_FREE)
{
    struct heap heap = {0};
    heap_fill(&heap, share_of_device(2000));
    heap_thin(&heap, 2);
    finish(&heap);
}

CASE(exhaustion, fragment_growing_sizes, ANY_FREE)
{
    struct heap heap = {0};
    for (size_t parts = 1600; parts > 200; parts /= 2) {
        heap_fill(&heap, share_of_device(parts));
        heap_thin(&heap, 8);
    }
    finish(&heap);
}

/* Each large block is freed at once, and a small one moves into the room it left. */
CASE(exhaustion, fragment_squatters, ANY_FREE)
{
    struct heap heap = {0}, squatters = {0};
    for (size_t parts = 210; parts < 500; parts += 2) {
        for (int i = 0; i < 2; i++)
            heap_add(&heap, share_of_device(parts));
        heap_add(&squatters, MIB + 1);
        heap_free_range(&heap, heap.count - 2, 1);
        heap_add(&squatters, MIB + 1);
        heap_add(&squatters, KIB);
    }
    heap_free(&heap);
    finish(&squatters);
}

CASE(exhaustion, fragment_survivors, ANY_FREE)
{
    struct heap heap = {0};
    uint64_t state = 7;
    size_t largest = share_of_device(400);
    while (heap_add(&heap, random_size(&state, 10, 22)) &&
           heap_add(&heap, random_below(&state, largest) + 1))
        continue;
    heap_thin(&heap, 10);
    finish(&heap);
}
