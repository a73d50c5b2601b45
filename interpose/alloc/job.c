#include "interpose/alloc/job.h"

#include "interpose/base/process.h"
#include "interpose/base/shares.h"
#include "interpose/base/watch.h"

#include <pthread.h>

enum { RACE_TRIES = 6, RACE_PAUSE_US = 500, SLACK_BYTES = 16 << 20 };

/* A context grows with the GPU: 518 MiB on one of 80 GiB. */
enum { CONTEXT_SHARE = 128, LARGEST_CONTEXT_GUESS = 640 << 20 };
enum { CONTEXT_TRIES = 10, CONTEXT_PAUSE_US = 30000 };

/* Taken before the state's lock. A signal handler that has interrupted its holder goes without. */
static pthread_mutex_t share_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct share shares[MAX_DEVICES];
static bool has_joined[MAX_DEVICES];
static _Atomic uint64_t guessed_bytes[MAX_DEVICES]; /* for contexts in the making */

LOCKED static uint64_t driver_pool_spare(const struct device *device)
{
    return device->driver_pool_bytes > device->async_bytes
               ? device->driver_pool_bytes - device->async_bytes
               : 0;
}

uint64_t job_own_bytes(int number)
{
    const struct device *device = &state.devices[number];
    const uint64_t *parts = device->latest.parts;
    uint64_t followed = parts[PART_BLOCKS] + parts[PART_POOL] + parts[PART_DRIVER_POOLS];
    uint64_t sampled = device->latest.bytes > followed ? device->latest.bytes - followed : 0;
    return *held_bytes(number) + driver_pool_spare(device) + sampled;
}

/* The share must reach needed, less the margin, without passing the limit. */
static bool claim(int number, uint64_t needed, uint64_t margin)
{
    const struct device *device = &state.devices[number];
    struct share *share = &shares[number];
    uint64_t limit = size_in_bytes(options.job_limit, device->capacity), before = share->bytes;
    share->key = shares_key(options.job, device->uuid.bytes);
    has_joined[number] = true;
    watches |= WATCH_JOB;
    if (needed <= before)
        return true;
    for (int tries = 0; tries < RACE_TRIES; tries++) {
        /* First, or a hopeless request would crowd others out while it stood. */
        if (shares_of_others(share->key, NULL) + needed - margin > limit)
            return false;
        share_set(share, needed);
        if (shares_of_others(share->key, NULL) + needed - margin <= limit)
            return true;
        share_set(share, before);
        thread_nap((long)(clock_ns() % (RACE_PAUSE_US << tries)));
    }
    return false;
}

static bool admit(int number, uint64_t stream_ordered_bytes, uint64_t margin)
{
    if (pthread_mutex_lock(&share_lock))
        return true;
    state_lock();
    const struct device *device = &state.devices[number];
    uint64_t spare = driver_pool_spare(device);
    uint64_t needed = job_own_bytes(number) + device->limit.reserved_bytes + guessed_bytes[number] -
                      (stream_ordered_bytes < spare ? stream_ordered_bytes : spare);
    state_unlock();
    bool is_admitted = claim(number, needed, margin);
    pthread_mutex_unlock(&share_lock);
    return is_admitted;
}

bool job_admit(int device, uint64_t stream_ordered_bytes)
{
    return !job_is_limited() || admit(device, stream_ordered_bytes, 0);
}

bool job_admit_context(int number, uint64_t *reserved)
{
    uint64_t guess = state.devices[number].capacity / CONTEXT_SHARE;
    *reserved = guess < LARGEST_CONTEXT_GUESS ? guess : LARGEST_CONTEXT_GUESS;
    guessed_bytes[number] += *reserved;
    /* Other processes' guesses may turn out too high. */
    for (int tries = 1; !admit(number, 0, *reserved - 1); tries++) {
        if (tries == CONTEXT_TRIES)
            return false;
        thread_nap(CONTEXT_PAUSE_US);
    }
    return true;
}

void job_end_context(int device, uint64_t reserved)
{
    if (!reserved)
        return;
    guessed_bytes[device] -= reserved;
    job_settle(true);
}

void job_settle(bool is_exact)
{
    if (!job_is_limited() || pthread_mutex_lock(&share_lock))
        return;
    for (int number = 0; number < MAX_DEVICES; number++) {
        struct share *share = &shares[number];
        if (!has_joined[number])
            continue;
        state_lock();
        uint64_t least = job_own_bytes(number);
        uint64_t most = least + state.devices[number].limit.reserved_bytes + guessed_bytes[number];
        state_unlock();
        if (share->bytes < least)
            share_set(share, least);
        else if (is_exact || share->bytes > most + SLACK_BYTES)
            share_set(share, share->bytes < most ? share->bytes : most);
    }
    pthread_mutex_unlock(&share_lock);
}

uint64_t job_others(const CUuuid *uuid, struct neighbours *largest)
{
    if (!job_is_limited() || pthread_mutex_lock(&share_lock))
        return 0;
    uint64_t bytes = shares_of_others(shares_key(options.job, uuid->bytes), largest);
    pthread_mutex_unlock(&share_lock);
    return bytes;
}
