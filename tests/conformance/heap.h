/* A list of blocks, for the cases that fill the device. */
#ifndef CONFORMANCE_HEAP_H
#define CONFORMANCE_HEAP_H

#include "rig.h"

struct heap {
    struct heap_block {
        CUdeviceptr address;
        size_t size;
    } * blocks;
    size_t count, bytes;
};

size_t device_bytes(void);
size_t free_bytes(void);

/* False when the device is out of memory. */
bool heap_add(struct heap *heap, size_t size);
void heap_fill(struct heap *heap, size_t size);

/* Frees all but every nth block. */
void heap_thin(struct heap *heap, size_t keep_every);
void heap_free_range(struct heap *heap, size_t first, size_t count);
void heap_free(struct heap *heap);

#endif
