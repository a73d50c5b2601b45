/* Memory calls while a stream is being captured. */
#include "rig.h"

#include <pthread.h>
#include <stdatomic.h>

static const char *const mode_names[] = {"global", "thread-local", "relaxed"};

struct scene {
    CUstream capturing, idle;
    CUdeviceptr block, made;
    void *pinned, *made_pinned;
    CUresult (*action)(struct scene *);
    bool relaxes;
    CUresult status;
};

static CUresult allocate_small(struct scene *scene)
{
    return cuMemAlloc(&scene->made, 1000);
}

static CUresult allocate_large(struct scene *scene)
{
    return cuMemAlloc(&scene->made, 3 * MIB);
}

static CUresult allocate_pitched(struct scene *scene)
{
    size_t pitch;
    return cuMemAllocPitch(&scene->made, &pitch, 100, 10, 4);
}

static CUresult allocate_host(struct scene *scene)
{
    return cuMemHostAlloc(&scene->made_pinned, 1000, 0);
}

static CUresult free_block(struct scene *scene)
{
    return cuMemFree(scene->block);
}

static CUresult free_null(struct scene *scene)
{
    (void)scene;
    return cuMemFree(0);
}

static CUresult free_interior(struct scene *scene)
{
    return cuMemFree(scene->block + 512);
}

static CUresult free_host(struct scene *scene)
{
    return cuMemFreeHost(scene->pinned);
}

static CUresult free_on_capturing_stream(struct scene *scene)
{
    return cuMemFreeAsync(scene->block, scene->capturing);
}

static CUresult free_on_idle_stream(struct scene *scene)
{
    return cuMemFreeAsync(scene->block, scene->idle);
}

static CUresult memset_past_the_end(struct scene *scene)
{
    return cuMemsetD8Async(scene->block, 1, 1001, scene->capturing);
}

static CUresult ask_range(struct scene *scene)
{
    size_t size;
    return cuMemGetAddressRange(NULL, &size, scene->block);
}

static CUresult ask_free_memory(struct scene *scene)
{
    (void)scene;
    size_t available, total;
    return cuMemGetInfo(&available, &total);
}

static const struct action {
    const char *name;
    CUresult (*run)(struct scene *);
} actions[] = {
    NAMED(allocate_small),      NAMED(allocate_large),      NAMED(allocate_pitched),
    NAMED(allocate_host),       NAMED(free_block),          NAMED(free_null),
    NAMED(free_interior),       NAMED(free_host),           NAMED(free_on_capturing_stream),
    NAMED(free_on_idle_stream), NAMED(memset_past_the_end), NAMED(ask_range),
    NAMED(ask_free_memory),
};

static void act(void *argument)
{
    struct scene *scene = argument;
    CUstreamCaptureMode mode =
        scene->relaxes ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUstreamCaptureMode chosen = mode;
    MUST(cuCtxSetCurrent(primary));
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    scene->status = scene->action(scene);
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    if (mode != chosen)
        verify(false, "the thread keeps its capture mode");
}

static CUresult end_capture(CUstream stream)
{
    CUgraph graph;
    CUresult status = cuStreamEndCapture(stream, &graph);
    if (status == CUDA_SUCCESS)
        MUST(cuGraphDestroy(graph));
    return status;
}

static void play(struct scene scene, CUstreamCaptureMode mode, bool other_thread,
                 const struct action *action)
{
    scene.action = action->run;
    scene.block = allocate(1000);
    scene.pinned = allocate_pinned(1000, 0);
    MUST(cuStreamBeginCapture(scene.capturing, mode));
    if (other_thread)
        on_new_thread(act, &scene);
    else
        act(&scene);
    CUresult ended = end_capture(scene.capturing);
    MUST(cuCtxSynchronize());
    bool block_lives = is_live(scene.block), pinned_lives = is_live((uintptr_t)scene.pinned);
    observe("%s capture, %s%s thread: %s = %d, capture ends with %d; live: block %d, pinned %d",
            mode_names[mode], scene.relaxes ? "relaxed " : "", other_thread ? "other" : "own",
            action->name, scene.status, ended, block_lives, pinned_lives);
    MUST(cuMemFree(block_lives ? scene.block : 0));
    MUST(cuMemFreeHost(pinned_lives ? scene.pinned : NULL));
    if (scene.status == CUDA_SUCCESS) {
        MUST(cuMemFree(scene.made));
        MUST(cuMemFreeHost(scene.made_pinned));
    }
}

static void play_all(CUstreamCaptureMode mode)
{
    struct row neighbours = row_allocate(1000);
    struct scene scene = {.capturing = new_stream(), .idle = new_stream()};
    for (int variant = 0; variant < 4; variant++) {
        scene.relaxes = variant / 2;
        for (size_t i = 0; i < COUNT(actions); i++)
            play(scene, mode, variant % 2, &actions[i]);
    }
    MUST(cuStreamDestroy(scene.capturing));
    MUST(cuStreamDestroy(scene.idle));
    row_free(neighbours);
}

CASE(capture, global_capture, ANY_FREE)
{
    play_all(CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CASE(capture, thread_local_capture, ANY_FREE)
{
    play_all(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

CASE(capture, relaxed_capture, ANY_FREE)
{
    play_all(CU_STREAM_CAPTURE_MODE_RELAXED);
}

CASE(capture, free_during_capture_waits_and_adds_no_node, ANY_FREE)
{
    struct row row = row_allocate(4096);
    CUstream stream = new_stream();
    struct pending pending = pending_start(BRIEF);
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuMemFree(row.block));
    VERIFY(pending_is_done(pending));
    row.block = allocate(row.size);
    launch_fill(row.block, row.size, 6, 0, stream);
    CUgraph graph;
    CUgraphExec executable;
    size_t nodes = 0;
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphGetNodes(graph, NULL, &nodes));
    VERIFY(nodes == 1);
    MUST(cuGraphInstantiate(&executable, graph, 0));
    MUST(cuGraphLaunch(executable, stream));
    VERIFY(holds_only(row.block, row.size, 6));
    MUST(cuGraphExecDestroy(executable));
    MUST(cuGraphDestroy(graph));
    MUST(cuStreamDestroy(stream));
    pending_end(pending);
    row_free(row);
}

static atomic_bool captures_over;
static atomic_int frees;

static void *churn(void *unused)
{
    MUST(cuCtxSetCurrent(primary));
    for (; !captures_over; frees++)
        MUST(cuMemFree(allocate(1000)));
    return unused;
}

CASE(capture, free_races_with_begin_capture, ANY_FREE)
{
    struct row neighbours = row_allocate(1000);
    CUstream stream = new_stream();
    pthread_t thread;
    if (pthread_create(&thread, NULL, churn, NULL) != 0)
        abort();
    int invalidated = 0;
    for (int round = 0; round < 2000 || frees < 2000; round++) {
        MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        invalidated += end_capture(stream) != CUDA_SUCCESS;
    }
    captures_over = true;
    pthread_join(thread, NULL);
    VERIFY(invalidated == 0);
    MUST(cuStreamDestroy(stream));
    row_free(neighbours);
}

CASE(capture, capture_ended_in_odd_ways, WAITING_FREE)
{
    struct row row = row_allocate(1000);
    CUstream stream = new_stream();
    SHOW(end_capture(stream));
    SHOW(cuStreamBeginCapture(CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    SHOW(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    SHOW(cuCtxSynchronize());
    SHOW(cuMemFree(row.block));
    SHOW(end_capture(stream));
    MUST(cuStreamDestroy(stream));

    struct pending pending = pending_start(BRIEF);
    SHOW(cuMemFree(row.block));
    VERIFY(pending_is_done(pending));
    pending_end(pending);
    row_free_neighbours(row);
}
