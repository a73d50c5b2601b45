/* The parts of cudapool.h that read or adjust the books. */
#include "device.h"

#include <cudapool.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static cudapool_stats stats_of(cudapool_kind kind, int device)
{
    cudapool_stats stats;
    MUST(cudapool_get_stats(kind, device, &stats));
    return stats;
}

SCENARIO(statistics)
{
    EQUAL(stats_of(CUDAPOOL_KIND_DEVICE, 0).allocations, 0);
    use_gpu(1);
    allocate(1000);
    for (int i = 0; i < 3; i++)
        MUST(cuMemFree(allocate(5 * MIB)));
    MUST(memory_allocate(&(struct memory){MANAGED, 300, 0}));
    cudapool_stats stats = stats_of(CUDAPOOL_KIND_DEVICE, 1);
    EQUAL(stats.allocations, 4);
    EQUAL(stats.frees, 3);
    EQUAL(stats.live_blocks, 1);
    EQUAL(stats.live_bytes, 1000);
    EQUAL(stats.peak_bytes, 5 * MIB + 1000);
    EQUAL(stats.driver_allocations, cudasim_calls("cuMemAlloc"));
    EQUAL(stats.pool_hits + stats.driver_allocations, 4);
    EQUAL(stats.reserved_bytes - stats.idle_bytes, 2 * MIB);
    EQUAL(stats_of(CUDAPOOL_KIND_MANAGED, 1).live_bytes, 300);
    EQUAL(stats_of(CUDAPOOL_KIND_MANAGED, 1).reserved_bytes, 0);
    EQUAL(stats_of(CUDAPOOL_KIND_DEVICE, 0).allocations, 0);
}

SCENARIO(statistics_under_load)
{
    start_load(3);
    for (int i = 0; i < 5000; i++) {
        cudapool_stats stats = stats_of(CUDAPOOL_KIND_DEVICE, 0);
        EQUAL(stats.allocations - stats.frees, stats.live_blocks);
        CHECK(stats.live_blocks <= 3 && stats.live_bytes <= stats.peak_bytes);
    }
}

SCENARIO(bad_arguments)
{
    cudapool_stats stats;
    void *block;
    const cudapool_status statuses[] = {
        cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, NULL),
        cudapool_get_stats(CUDAPOOL_KIND_DEVICE, -1, &stats),
        cudapool_get_stats((cudapool_kind)99, 0, &stats),
        cudapool_reset_peak(1 << 20),
        cudapool_trim(-1, NULL),
        cudapool_write_report("stdout", (cudapool_format)9),
        cudapool_lookup(&stats, NULL),
        cudapool_scope_push(NULL),
        cudapool_scope_pop(),
        cudapool_add_observer(NULL, NULL),
        cudapool_malloc_async(NULL, 1, 0, NULL),
        cudapool_malloc_async(&block, 1, 768, NULL),
        cudapool_malloc_async(&block, 1, 4 * MIB, NULL),
        cudapool_note_arena(NULL, 0, 1, 1),
    };
    for (size_t i = 0; i < COUNT(statuses); i++)
        show("status", statuses[i]);
    CHECK(strstr(cudapool_status_string(CUDAPOOL_ERROR_OUT_OF_MEMORY), "memory"));
    CHECK(*cudapool_status_string(-5));
}

SCENARIO(reset_peak)
{
    use_gpu(0);
    allocate(1000);
    MUST(cuMemFree(allocate(50 * MIB)));
    MUST(cudapool_reset_peak(0));
    EQUAL(stats_of(CUDAPOOL_KIND_DEVICE, 0).peak_bytes, 1000);
    MUST(cuMemFree(allocate(2000)));
}

SCENARIO(trim)
{
    struct memory pinned = {PINNED, 4 * MIB, 0};
    uint64_t released;
    use_gpu(0);
    CUdeviceptr kept = allocate(1000);
    MUST(cuMemFree(allocate(50 * MIB)));
    MUST(memory_allocate(&pinned));
    MUST(memory_free(&pinned));
    uint64_t idle =
        stats_of(CUDAPOOL_KIND_DEVICE, 0).idle_bytes + stats_of(CUDAPOOL_KIND_PINNED, 0).idle_bytes;
    CHECK(idle >= 54 * MIB);
    MUST(cudapool_trim(0, &released));
    EQUAL(released, idle);
    EQUAL(cudasim_calls("cuMemFree") + cudasim_calls("cuMemFreeHost"), 2);
    EQUAL(stats_of(CUDAPOOL_KIND_DEVICE, 0).reserved_bytes, 2 * MIB);
    MUST(cudapool_trim(0, NULL));
    MUST(cuMemsetD8(kept, 1, 1000));
}

/* Arguments: paths for a JSON report and a text report. */
SCENARIO(write_report)
{
    use_gpu(0);
    CUdeviceptr block = allocate(1000);
    MUST(cudapool_write_report(arguments[0], CUDAPOOL_FORMAT_JSON));
    MUST(cudapool_write_report(arguments[1], CUDAPOOL_FORMAT_TEXT));
    EQUAL(cudapool_write_report("/dev/null/report", CUDAPOOL_FORMAT_TEXT),
          CUDAPOOL_ERROR_CANNOT_WRITE);
    EQUAL(errno, ENOTDIR);
    MUST(cuMemFree(block));
}

static void expect_block(CUdeviceptr base, size_t size, cudapool_kind kind)
{
    cudapool_block block;
    const size_t offsets[] = {0, size / 2, size - 1};
    for (size_t i = 0; i < COUNT(offsets); i++) {
        MUST(cudapool_lookup((void *)(base + offsets[i]), &block));
        CHECK(block.base == (void *)base && block.size == size);
        CHECK(block.kind == kind && block.device == 0);
    }
    EQUAL(cudapool_lookup((void *)(base + size), &block), CUDAPOOL_ERROR_NOT_FOUND);
}

SCENARIO(lookup)
{
    static const cudapool_kind kinds[] = {[DEVICE] = CUDAPOOL_KIND_DEVICE,
                                          [MANAGED] = CUDAPOOL_KIND_MANAGED,
                                          [PINNED] = CUDAPOOL_KIND_PINNED,
                                          [REGISTERED] = CUDAPOOL_KIND_PINNED,
                                          [ASYNC] = CUDAPOOL_KIND_ASYNC};
    cudapool_block block;
    use_gpu(0);
    for (enum memory_kind kind = 0; kind < COUNT(kinds); kind++)
        for (size_t size = 1000; size < 16 * MIB; size *= 100) {
            struct memory memory = {kind, size, 0};
            MUST(memory_allocate(&memory));
            expect_block(memory.address, size, kinds[kind]);
            MUST(memory_free(&memory));
            EQUAL(cudapool_lookup((void *)memory.address, &block), CUDAPOOL_ERROR_NOT_FOUND);
        }
    struct memory physical = {VMM, 2 * MIB, 0};
    CUdeviceptr range;
    MUST(memory_allocate(&physical));
    MUST(cuMemAddressReserve(&range, 4 * MIB, 0, 0, 0));
    MUST(cuMemMap(range, physical.size, 0, physical.address, 0));
    expect_block(range, physical.size, CUDAPOOL_KIND_VMM);
    EQUAL(cudapool_lookup(NULL, &block), CUDAPOOL_ERROR_NOT_FOUND);
}

static void *leak_unscoped(void *unused)
{
    use_gpu(0);
    allocate(4);
    return unused;
}

/* Argument: the name of the inner scope. */
SCENARIO(scopes)
{
    char name[] = "outer";
    use_gpu(0);
    MUST(cudapool_scope_push(name));
    name[0] = 'X';
    allocate(1);
    MUST(cudapool_scope_push(arguments[0]));
    allocate(2);
    run_threads(1, leak_unscoped);
    MUST(cudapool_scope_pop());
    allocate(8);
    MUST(cudapool_scope_pop());
    allocate(16);
}

SCENARIO(arenas)
{
    use_gpu(0);
    allocate(KIB);
    MUST(cudapool_note_arena("nodes", 0, 4096, 300));
    MUST(cudapool_note_arena("nodes", 0, 4096, 100));
    MUST(cudapool_note_arena("nodes", 0, 8192, 200));
}

SCENARIO(api_after_fork)
{
    cudapool_stats stats;
    void *block;
    int status;
    start_load(2);
    if (!fork()) {
        EQUAL(cudapool_get_stats(CUDAPOOL_KIND_DEVICE, 0, &stats), CUDAPOOL_ERROR_NOT_INITIALIZED);
        EQUAL(cudapool_malloc_async(&block, 1, 0, NULL), CUDAPOOL_ERROR_NOT_INITIALIZED);
        EQUAL(cudapool_trim(0, NULL), CUDAPOOL_ERROR_NOT_INITIALIZED);
        EQUAL(cudapool_write_report(NULL, CUDAPOOL_FORMAT_TEXT), CUDAPOOL_ERROR_NOT_INITIALIZED);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void allocate_and_exit(int number)
{
    MUST(cuMemFree(allocate(1000))); // NOLINT(bugprone-signal-handler): programs do this
    exit(number);                    // NOLINT(bugprone-signal-handler)
}

/* An unreadable name faults while the library holds its lock. */
SCENARIO(exit_from_a_handler_that_interrupts_the_library)
{
    CHECK(signal(SIGSEGV, allocate_and_exit) != SIG_ERR);
    use_gpu(0);
    allocate(77);
    cudapool_note_arena(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, 1, 1);
}
