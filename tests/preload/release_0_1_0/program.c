/* Calls all of the API through the header beside it, which is that of 0.1.0 and never changes. */
#include "cudapool.h"

#include "tests/preload/programs/scenario.h"

#include <string.h>

static void count_bytes(cudapool_event event, const cudapool_block *block, void *bytes)
{
    ((size_t *)bytes)[event] += block->size;
}

/* A structure that has grown would be written over the word after it. */
SCENARIO(every_call)
{
    struct {
        cudapool_stats stats;
        uint64_t after_stats;
        cudapool_block block;
        uint64_t after_block;
    } out = {.after_stats = 7, .after_block = 7};
    size_t announced[2] = {0};
    void *kept, *freed;
    uint64_t released;

    CHECK(strchr(cudapool_version(), '.'));
    MUST(cudapool_add_observer(count_bytes, announced));
    MUST(cudapool_scope_push("old"));
    MUST(cudapool_malloc_async(&kept, 1000, 0, NULL));
    MUST(cudapool_scope_pop());
    MUST(cudapool_malloc_async(&freed, 3000, 4096, NULL));
    MUST(cudapool_free_async(freed, NULL));
    MUST(cudapool_remove_observer(count_bytes, announced));
    EQUAL(announced[CUDAPOOL_EVENT_ALLOCATE], 4000);
    EQUAL(announced[CUDAPOOL_EVENT_FREE], 3000);

    MUST(cudapool_get_stats(CUDAPOOL_KIND_ASYNC, 0, &out.stats));
    CHECK(out.stats.allocations == 2 && out.stats.frees == 1 && out.stats.live_blocks == 1);
    CHECK(out.stats.live_bytes == 1000 && out.stats.peak_bytes == 4000);
    MUST(cudapool_lookup((char *)kept + 999, &out.block));
    CHECK(out.block.base == kept && out.block.size == 1000 && out.block.device == 0);
    EQUAL(out.block.kind, CUDAPOOL_KIND_ASYNC);
    CHECK(out.after_stats == 7 && out.after_block == 7);
    EQUAL(cudapool_lookup(&out, &out.block), CUDAPOOL_ERROR_NOT_FOUND);
    CHECK(*cudapool_status_string(CUDAPOOL_ERROR_NOT_FOUND));

    MUST(cudapool_reset_peak(0));
    MUST(cudapool_trim(0, &released));
    MUST(cudapool_note_arena("arena", 0, 4096, 512));
    MUST(cudapool_write_report("stdout", CUDAPOOL_FORMAT_JSON));
}
