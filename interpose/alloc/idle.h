/* Giving idle memory back from the background thread. */
#pragma once

#include <stdint.h>

/* Returns what has passed CUDAPOOL_IDLE_TIMEOUT. The result is when to call again, or NEVER. */
uint64_t idle_expire(uint64_t now_ms);

/* Returns all that is idle on a device or in PINNED_MEMORY, for another process. Adds what went to
 * *released, and what could not, because the GPU stayed busy, to *kept. */
void idle_release(int device, uint64_t *released, uint64_t *kept);
