/* Usage: host LIVE_BLOCKS ROUNDS
 * Frees a random live block and allocates another, through the pool and the tracker, and prints
 * what that cost as JSON. One process measures one size, so that each starts with a fresh heap. */
#include "interpose/base/option_values.h"
#include "interpose/base/options.h"
#include "scripts/replay/gpu.h"
#include "tests/unit/random.h"
#include "tracker/tracker.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_START_INSTRUMENTATION
#endif

enum { STEPS = 100000, LEAST_SIZE_BITS = 8, MAX_SIZE_BITS = 22, MAX_BLOCKS = 1500000 };

/* A million blocks take about 600 GiB. */
#define CAPACITY (1ULL << 40)

static struct gpu gpu;
static struct tracker tracker;
static const struct origin origin = {.stack = &stack_none, .kind = KIND_DEVICE};
static struct random choices;
static uint64_t addresses[MAX_BLOCKS];
static uint64_t allocations;

/* Drawn beforehand, so that the generator is not measured. */
static struct step {
    uint32_t slot, size;
} steps[STEPS];

static _Noreturn void fail(const char *reason)
{
    (void)fprintf(stderr, "bench-host: %s\n", reason);
    exit(1);
}

/* As if the program made a thousand allocations in a millisecond. */
static uint64_t time_ms(void)
{
    return allocations >> 10;
}

static inline uint64_t allocate(uint64_t size)
{
    struct range *range;
    if (gpu_allocate(&gpu, size, &range) != POOL_OK || !range)
        fail("the pool did not serve a block");
    struct block *block = tracker_add(&tracker, range->address, size, &origin, time_ms());
    if (!block)
        fail("host memory ran out");
    block->range = range;
    allocations++;
    return range->address;
}

static inline void release(uint64_t address)
{
    struct block *block = tracker_find(&tracker, address);
    struct range *range = block->range;
    uint64_t size = block->size;
    tracker_remove(&tracker, block, &stack_none, time_ms());
    gpu_free(&gpu, size, range);
}

static uint32_t draw_size(void)
{
    return (uint32_t)random_size(&choices, LEAST_SIZE_BITS, MAX_SIZE_BITS);
}

static void draw_steps(uint64_t live_blocks)
{
    for (struct step *step = steps; step < steps + STEPS; step++) {
        step->slot = (uint32_t)random_below(&choices, live_blocks);
        step->size = draw_size();
    }
}

/* Callgrind counts within this function, by name. */
__attribute__((noinline)) static void take_steps(void)
{
    for (const struct step *step = steps; step < steps + STEPS; step++) {
        release(addresses[step->slot]);
        addresses[step->slot] = allocate(step->size);
    }
}

static void fill_and_age(uint64_t live_blocks)
{
    for (uint64_t slot = 0; slot < live_blocks; slot++)
        addresses[slot] = allocate(draw_size());
    /* A pool that has only been filled has no holes, and would flatter every figure. */
    for (uint64_t i = 0; i < 2 * live_blocks + STEPS; i++) {
        uint64_t slot = random_below(&choices, live_blocks);
        release(addresses[slot]);
        addresses[slot] = allocate(draw_size());
    }
}

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* -1 where the processor or the kernel offers none. */
static int open_instruction_counter(void)
{
    struct perf_event_attr event = {.type = PERF_TYPE_HARDWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_HW_INSTRUCTIONS,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
}

static uint64_t read_counter(int counter)
{
    uint64_t count;
    return counter >= 0 && read(counter, &count, sizeof count) == sizeof count ? count : 0;
}

/* The thread's own time, which other processes disturb less than the wall's. */
static uint64_t busy_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int main(int argc, char **argv)
{
    uint64_t live_blocks, rounds, instructions = 0;
    if (argc != 3 || !value_read_count(argv[1], MAX_BLOCKS, &live_blocks) || !live_blocks ||
        !value_read_count(argv[2], 1000, &rounds))
        fail("expected LIVE_BLOCKS (1 to 1500000) and ROUNDS (up to 1000)");
    options_read(fail);
    gpu_start(&gpu, CAPACITY);
    /* The first call makes the site and the timeline, which do not grow with the blocks. */
    release(allocate(1));
    size_t heap_before = heap_bytes();
    fill_and_age(live_blocks);
    printf("{\"host_bytes\": %zu, \"round_ns\": [", heap_bytes() - heap_before);

    int counter = open_instruction_counter();
    CALLGRIND_START_INSTRUMENTATION;
    for (uint64_t round = 0; round < rounds; round++) {
        draw_steps(live_blocks);
        uint64_t start_ns = busy_ns(), start_count = read_counter(counter);
        take_steps();
        instructions += read_counter(counter) - start_count;
        printf("%s%" PRIu64, round ? ", " : "", busy_ns() - start_ns);
    }
    printf("], \"calls_in_round\": %d, \"instructions\": %" PRIu64 "}\n", 2 * STEPS, instructions);
    return 0;
}
