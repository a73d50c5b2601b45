/* What a free waits for, and what comes after it. */
#include "rig.h"

#include <pthread.h>

static const size_t sizes[] = {4 * KIB, 3 * MIB};

/* ---- The wait, as the host sees it ---- */

CASE(ordering, free_is_a_barrier, WAITING_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        struct pending pending = pending_start(BRIEF);
        MUST(cuMemFree(row.block));
        VERIFY(pending_is_done(pending));
        pending_end(pending);
        row_free_neighbours(row);
    }
}

CASE(ordering, pinned_free_is_a_barrier, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *neighbour = allocate_pinned(sizes[i], 0), *block = allocate_pinned(sizes[i], 0);
        struct pending pending = pending_start(BRIEF);
        MUST(cuMemFreeHost(block));
        VERIFY(pending_is_done(pending));
        pending_end(pending);
        MUST(cuMemFreeHost(neighbour));
    }
}

CASE(ordering, free_of_exported_block_is_a_barrier, ANY_FREE)
{
    struct row row = row_allocate(3 * MIB);
    CUipcMemHandle handle;
    MUST(cuIpcGetMemHandle(&handle, row.block));
    struct pending pending = pending_start(BRIEF);
    MUST(cuMemFree(row.block));
    VERIFY(pending_is_done(pending));
    pending_end(pending);
    row_free_neighbours(row);
}

CASE(ordering, calls_that_do_not_wait, ANY_FREE)
{
    struct row row = row_allocate(4 * KIB);
    struct pending pending = pending_start(HELD);
    CUdeviceptr small = allocate(100), large = allocate(300 * MIB);
    observe("allocation waited: %d", pending_is_done(pending));
    SHOW(cuMemFree(0));
    observe("free of NULL waited: %d", pending_is_done(pending));
    SHOW(cuMemFree(row.block + 512));
    observe("interior free waited: %d", pending_is_done(pending));
    SHOW(is_live(row.block));
    observe("address range waited: %d", pending_is_done(pending));
    pending_end(pending);
    MUST(cuMemFree(small));
    MUST(cuMemFree(large));
    row_free(row);
}

/* Run only with CUDAPOOL_FREE=ordered. */
CASE(ordered, ordered_free_does_not_wait, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        struct pending pending = pending_start(HELD);
        MUST(cuMemFree(row.block));
        VERIFY(!pending_is_done(pending));
        VERIFY(!is_live(row.block));
        pending_end(pending);
        row_free_neighbours(row);
    }
}

/* ---- Reuse under a running kernel ---- */

enum { OLD = 0x01010101, NEW = 0x02020202 };

static CUstream spare_stream;

static void write_on_other_stream(const struct row *row)
{
    launch_fill(row->block, row->size, NEW, 0, spare_stream);
}

static void write_on_new_stream(const struct row *row)
{
    CUstream stream = new_stream();
    launch_fill(row->block, row->size, NEW, 0, stream);
    MUST(cuStreamDestroy(stream));
}

static void write_on_per_thread_stream(const struct row *row)
{
    launch_fill(row->block, row->size, NEW, 0, CU_STREAM_PER_THREAD);
}

static void write_as_new_thread(void *row)
{
    MUST(cuCtxSetCurrent(primary));
    write_on_per_thread_stream(row);
    MUST(cuStreamSynchronize(CU_STREAM_PER_THREAD));
}

static void write_on_new_thread(const struct row *row)
{
    on_new_thread(write_as_new_thread, (void *)row);
}

static void write_by_graph(const struct row *row)
{
    CUgraph graph;
    CUgraphExec executable;
    MUST(cuStreamBeginCapture(spare_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    write_on_other_stream(row);
    MUST(cuStreamEndCapture(spare_stream, &graph));
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, spare_stream));
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));
}

static void write_by_memset(const struct row *row)
{
    MUST(cuMemsetD32(row->block, NEW, row->size / 4));
}

static void write_by_copy(const struct row *row)
{
    uint32_t *words = malloc(row->size);
    for (size_t i = 0; i < row->size / 4; i++)
        words[i] = NEW;
    MUST(cuMemcpyHtoD(row->block, words, row->size));
    free(words);
}

static const struct {
    const char *claim;
    void (*write)(const struct row *);
} writers[] = {
    {"a kernel on another stream comes later", write_on_other_stream},
    {"a kernel on a new stream comes later", write_on_new_stream},
    {"a kernel on the per-thread stream comes later", write_on_per_thread_stream},
    {"a kernel of a new thread comes later", write_on_new_thread},
    {"a graph comes later", write_by_graph},
    {"a memset comes later", write_by_memset},
    {"a blocking copy comes later", write_by_copy},
};

CASE(ordering, reuse_under_running_kernel, ANY_FREE)
{
    CUstream slow_stream = new_stream();
    spare_stream = new_stream();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        for (size_t w = 0; w < COUNT(writers); w++) {
            launch_fill(row.block, row.size, OLD, BRIEFLY_NS, slow_stream);
            MUST(cuMemFree(row.block));
            row.block = allocate(row.size);
            writers[w].write(&row);
            verify(holds_only(row.block, row.size, NEW), writers[w].claim);
        }
        row_free(row);
    }
    MUST(cuStreamDestroy(spare_stream));
    MUST(cuStreamDestroy(slow_stream));
}

static void *reuse_repeatedly(void *verdict)
{
    MUST(cuCtxSetCurrent(primary));
    CUstream slow_stream = new_stream(), fast_stream = new_stream();
    uint32_t mine = (uint32_t)(uintptr_t)verdict;
    bool intact = true;
    for (size_t round = 0; round < 10; round++) {
        size_t size = sizes[round % COUNT(sizes)];
        CUdeviceptr block = allocate(size);
        launch_fill(block, size, OLD, BRIEFLY_NS / 10, slow_stream);
        MUST(cuMemFree(block));
        block = allocate(size);
        launch_fill(block, size, mine, 0, fast_stream);
        intact &= holds_only(block, size, mine);
        MUST(cuMemFree(block));
    }
    MUST(cuStreamDestroy(slow_stream));
    MUST(cuStreamDestroy(fast_stream));
    *(bool *)verdict = intact;
    return NULL;
}

CASE(ordering, reuse_by_many_threads, ANY_FREE)
{
    pthread_t threads[8];
    bool intact[COUNT(threads)];
    for (size_t i = 0; i < COUNT(threads); i++)
        if (pthread_create(&threads[i], NULL, reuse_repeatedly, &intact[i]) != 0)
            abort();
    for (size_t i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
        VERIFY(intact[i]);
    }
}

CASE(ordering, host_far_ahead, ANY_FREE)
{
    CUdeviceptr seen[256]; /* more than CUDAPOOL_MAX_IDLE lets rest */
    size_t places = 0;
    struct pending pending = pending_start(BRIEF);
    CUdeviceptr word = allocate(4);
    launch_fill(word, 4, 1, (uint64_t)10 * BRIEFLY_NS, pending.stream);
    for (int round = 0; round < 10000 && places < COUNT(seen); round++) {
        CUdeviceptr block = allocate(100 * MIB);
        size_t i = 0;
        while (i < places && seen[i] != block)
            i++;
        if (i == places)
            seen[places++] = block;
        MUST(cuMemFree(block));
    }
    observe("10,000 blocks used only a few addresses: %d", places < COUNT(seen));
    pending_end(pending);
    MUST(cuMemFree(word));
}

/* ---- cuMemFreeAsync of a plain block ---- */

CASE(ordering, free_async_does_not_wait, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        struct pending pending = pending_start(HELD);
        SHOW(cuMemFreeAsync(row.block, pending.stream));
        observe("waited: %d; valid until the stream gets there: %d", pending_is_done(pending),
                is_live(row.block));
        pending_end(pending);
        MUST(cuCtxSynchronize());
        observe("valid afterwards: %d", is_live(row.block));
        row_free_neighbours(row);
    }
}

/* The real driver crashes on a second free of a block whose free is queued, so each step waits. */
CASE(ordering, bad_free_async, ANY_FREE)
{
    struct row row = row_allocate(4 * KIB);
    SHOW(cuMemFreeAsync(0, NULL));
    SHOW(cuMemFreeAsync(row.block + 512, NULL));
    MUST(cuCtxSynchronize());
    SHOW(cuMemFree(row.block));
    SHOW(cuMemFreeAsync(row.block, NULL));
    MUST(cuCtxSynchronize());
    row_free_neighbours(row);
}

CASE(ordering, reuse_after_free_async, ANY_FREE)
{
    CUstream slow_stream = new_stream(), fast_stream = new_stream();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        launch_fill(row.block, row.size, OLD, BRIEFLY_NS, slow_stream);
        MUST(cuMemFreeAsync(row.block, slow_stream));
        row.block = allocate(row.size);
        launch_fill(row.block, row.size, NEW, 0, fast_stream);
        VERIFY(holds_only(row.block, row.size, NEW));
        row_free(row);
    }
    MUST(cuStreamDestroy(slow_stream));
    MUST(cuStreamDestroy(fast_stream));
}
