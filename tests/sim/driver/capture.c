#include "capture.h"

#include "call.h"
#include "context.h"
#include "copy.h"
#include "memory.h"
#include "stream.h"

#include <stdlib.h>

/* Also stands for an executable graph. */
struct CUgraph_st {
    struct sim_object object;
    struct sim_work *nodes;
    size_t count;
};

static int open_captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static void release_graph(void *graph)
{
    free(((CUgraph)graph)->nodes);
}

static CUgraph new_graph(void)
{
    return sim_object_new(SIM_GRAPH, sizeof(struct CUgraph_st), NULL, release_graph);
}

static CUresult append(CUgraph graph, const struct sim_work *work)
{
    struct sim_work *nodes = reallocarray(graph->nodes, graph->count + 1, sizeof *nodes);
    if (!nodes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    nodes[graph->count++] = *work;
    graph->nodes = nodes;
    return CUDA_SUCCESS;
}

static bool invalidate_where(bool (*forbids)(CUstream, CUcontext), CUcontext context)
{
    if (!open_captures)
        return false;
    bool found = false;
    for (CUstream stream = sim_object_first(SIM_STREAM); stream; stream = sim_object_next(stream)) {
        if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE && forbids(stream, context)) {
            stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
            found = true;
        }
    }
    return found;
}

static bool forbids_unsafe_call(CUstream stream, CUcontext unused)
{
    (void)unused;
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (stream->capture_thread == sim_thread_id())
        return stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

static bool is_within(CUstream stream, CUcontext context)
{
    return stream->object.owner == context || stream->object.owner->root == context;
}

static bool blocks_on_legacy(CUstream stream, CUcontext context)
{
    return stream->object.owner == context && stream->role == SIM_BLOCKING;
}

CUresult sim_capture_check_unsafe_call(void)
{
    bool forbidden = invalidate_where(forbids_unsafe_call, NULL);
    return forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult sim_capture_check_context(CUcontext context)
{
    bool forbidden = invalidate_where(is_within, context);
    return forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

CUresult sim_capture_check_legacy_use(CUcontext context)
{
    bool forbidden = invalidate_where(blocks_on_legacy, context);
    return forbidden ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult sim_capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
    SIM_REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    if (stream->role == SIM_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUcontext root = stream->object.owner->root;
    while (root->frees_waiting)
        sim_queue_wait_for_notice();
    if (!sim_object_find(stream, SIM_STREAM))
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->graph = new_graph();
    if (!stream->graph)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture_mode = mode;
    stream->capture_thread = sim_thread_id();
    open_captures++;
    return CUDA_SUCCESS;
}

CUresult sim_capture_record(CUstream stream, const struct sim_work *work)
{
    if (stream->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return append(stream->graph, work);
}

void sim_capture_abandon(void *handle)
{
    CUstream stream = handle;
    if (stream->capture == CU_STREAM_CAPTURE_STATUS_NONE)
        return;
    if (stream->graph)
        sim_object_delete(stream->graph);
    stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
    open_captures--;
}

CUresult sim_capture_end(CUstream stream, CUgraph *graph)
{
    if (stream->capture == CU_STREAM_CAPTURE_STATUS_NONE)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        stream->capture_thread != sim_thread_id())
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    bool valid = stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (graph)
        *graph = valid ? stream->graph : NULL;
    if (graph && valid)
        stream->graph = NULL;
    sim_capture_abandon(stream);
    return valid ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    SIM_ENTER(SIM_UNLOCKED);
    SIM_REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(graph && !flags);
    *graph = new_graph();
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* A node that is added by hand is only counted: it does nothing at a launch. */
static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count)
{
    SIM_REQUIRE(node && sim_object_find(graph, SIM_GRAPH) && (after || !count));
    SIM_TRY(append(graph, &(struct sim_work){0}));
    *node = (CUgraphNode)&graph->nodes[graph->count - 1];
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_context_check(context));
    SIM_TRY(sim_copy_check(copy));
    return add_node(node, graph, after, count);
}

CUresult cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext context)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_TRY(sim_context_check(context));
    SIM_REQUIRE(fill);
    size_t bytes = (fill->height - 1) * fill->pitch + fill->width * fill->elementSize;
    SIM_REQUIRE(sim_in_bounds(fill->dst, bytes));
    return add_node(node, graph, after, count);
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                        const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *parameters)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(parameters && !edges);
    if (parameters->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        SIM_TRY(sim_copy_check(&parameters->memcpy.copyParams));
    return add_node(node, graph, after, count);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(graph, SIM_GRAPH) && count);
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < graph->count ? (CUgraphNode)&graph->nodes[i] : NULL;
    if (!nodes || graph->count < *count)
        *count = graph->count;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    SIM_ENTER(SIM_HEALTHY);
    (void)flags;
    SIM_REQUIRE(executable && sim_object_find(graph, SIM_GRAPH));
    CUgraph copy = new_graph();
    if (!copy)
        return CUDA_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; i < graph->count; i++) {
        if (append(copy, &graph->nodes[i]) != CUDA_SUCCESS) {
            sim_object_delete(copy);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult sim_graph_launch(CUgraphExec executable, CUstream stream)
{
    CUgraph graph = sim_object_find(executable, SIM_GRAPH);
    SIM_REQUIRE(graph);
    for (size_t i = 0; i < graph->count; i++) {
        const struct sim_allocation *memory = sim_allocation_at(graph->nodes[i].graph_memory);
        if (memory && memory->home.kind == SIM_GRAPH_MEMORY)
            SIM_TRY(sim_region_charge(memory->region));
    }
    for (size_t i = 0; i < graph->count; i++)
        SIM_TRY(sim_stream_submit(stream, &graph->nodes[i]));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value)
{
    SIM_ENTER(SIM_NO_CAPTURE);
    SIM_REQUIRE(value && attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
    uint64_t bytes = 0;
    for (const struct sim_allocation *each = sim_object_first(SIM_ALLOCATION); each;
         each = sim_object_next(each))
        if (each->home.kind == SIM_GRAPH_MEMORY && each->home.device == device &&
            each->span.base == each->region->span.base)
            bytes += each->region->charged;
    *(uint64_t *)value = bytes;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(graph, SIM_GRAPH));
    sim_object_delete(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(sim_object_find(executable, SIM_GRAPH));
    sim_object_delete(executable);
    return CUDA_SUCCESS;
}
