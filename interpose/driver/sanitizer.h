/* Describes slabs and blocks through NVTX, so that compute-sanitizer sees an overrun inside a
 * slab. It does nothing unless that tool is attached. */
#pragma once

#include <stdint.h>

/* Unused bytes to leave after each block; 0 unless the tool is attached. */
extern uint64_t sanitizer_red_zone;

void sanitizer_detect(void);

/* Returns the slab's heap, or NULL. */
void *sanitizer_add_slab(uint64_t base, uint64_t size);
void sanitizer_remove_slab(void *heap);

void sanitizer_add_block(void *heap, uint64_t address, uint64_t size);
void sanitizer_remove_block(uint64_t address);
