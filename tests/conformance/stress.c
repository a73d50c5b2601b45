/* Threads that allocate, fill, verify and free, each on its own stream. CONFORMANCE_ROUNDS is the
 * total; they stop early after CONFORMANCE_SECONDS. */
#include "rig.h"

#include <pthread.h>
#include <time.h>

enum { THREADS = 16, HELD_BLOCKS = 4 };

struct worker {
    pthread_t thread;
    uint64_t random;
    unsigned long long rounds, wrong_words;
    time_t deadline;
};

struct block {
    CUdeviceptr address;
    size_t size;
    uint32_t value;
};

/* The check is still queued when the block is freed, so reusing it too early spoils the check. */
static void check_and_free(struct block block, CUdeviceptr wrong_words, CUstream stream)
{
    if (!block.address)
        return;
    launch_count_wrong(block.address, block.size, block.value, wrong_words, stream);
    MUST(cuMemFree(block.address));
}

static struct block allocate_and_fill(uint64_t *random, CUstream stream)
{
    bool large = random_below(random, 128) == 0;
    struct block block = {
        .size = 4 * (large ? random_size(random, 18, 20) : random_size(random, 0, 13))};
    block.address = allocate(block.size);
    block.value = (uint32_t)random_next(random);
    launch_fill(block.address, block.size, block.value, 0, stream);
    return block;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    MUST(cuCtxSetCurrent(primary));
    CUstream stream = new_stream();
    CUdeviceptr wrong_words = allocate(4);
    launch_fill(wrong_words, 4, 0, 0, stream);
    struct block held[HELD_BLOCKS] = {0};
    unsigned long long round = 0;
    for (; round < worker->rounds && time(NULL) < worker->deadline; round++) {
        struct block *block = &held[random_below(&worker->random, HELD_BLOCKS)];
        check_and_free(*block, wrong_words, stream);
        *block = allocate_and_fill(&worker->random, stream);
    }
    for (int i = 0; i < HELD_BLOCKS; i++)
        check_and_free(held[i], wrong_words, stream);
    uint32_t total;
    MUST(cuStreamSynchronize(stream));
    MUST(cuMemcpyDtoH(&total, wrong_words, sizeof total));
    MUST(cuMemFree(wrong_words));
    MUST(cuStreamDestroy(stream));
    worker->rounds = round;
    worker->wrong_words = total;
    return NULL;
}

/* Without this, a checking kernel that saw nothing would pass the whole case. */
static bool checker_finds_a_planted_word(void)
{
    CUdeviceptr block = allocate(64 * KIB), total = allocate(4);
    launch_fill(total, 4, 0, 0, NULL);
    launch_fill(block, 64 * KIB, 1, 0, NULL);
    launch_fill(block + 64 * KIB - 4, 4, 2, 0, NULL);
    check_and_free((struct block){block, 64 * KIB, 1}, total, NULL);
    bool found = holds_only(total, 4, 1);
    MUST(cuMemFree(total));
    return found;
}

CASE(stress, sixteen_threads, ANY_FREE)
{
    VERIFY(checker_finds_a_planted_word());
    struct worker workers[THREADS];
    time_t deadline = time(NULL) + (time_t)setting("CONFORMANCE_SECONDS", 3600);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.random = (uint64_t)i + 1,
                                     .rounds = setting("CONFORMANCE_ROUNDS", 16000) / THREADS,
                                     .deadline = deadline};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    }
    unsigned long long rounds = 0, wrong_words = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        rounds += workers[i].rounds;
        wrong_words += workers[i].wrong_words;
    }
    VERIFY(wrong_words == 0);
    figure("rounds", rounds);
}
