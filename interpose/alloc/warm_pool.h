/* Keeping a device's default stream-ordered pool warm. With no release threshold the driver empties
 * it at every synchronisation, and the next allocation costs forty times as much. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

/* Gives the pool the idle cap as its threshold, unless the program has set one. */
void warm_pool_start(int device, CUmemoryPool pool);

/* The device whose warm pool this is, or -1. */
int warm_pool_device(CUmemoryPool pool);

/* Around the program's own setting of a pool's threshold, which ends that. */
void warm_pool_lock(void);
void warm_pool_unlock(CUmemoryPool now_owned);

/* What it keeps beyond its blocks. With releases, that goes back to the driver
 * as far as it can, and the result is what went. */
uint64_t warm_pool_spare(int device, bool releases);

/* For the background thread; unlike a free, a trim waits for no work and holds none up. The first
 * returns the bytes that went. The second returns what was not needed within CUDAPOOL_IDLE_TIMEOUT,
 * and says when to call it again. */
uint64_t warm_pool_release(int device, uint64_t kept_bytes);
uint64_t warm_pool_age(int device, uint64_t now_ms);
