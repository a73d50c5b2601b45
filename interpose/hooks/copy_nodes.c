/* The bounds of a graph's copy and memset nodes. The driver does not check all that it only
 * records, so a node that overruns its block is refused only if the driver refuses one, in a
 * scratch graph, that overruns the slab. */
#include "interpose/driver/driver.h"
#include "interpose/hooks/copy.h"
#include "interpose/hooks/hooks.h"
#include "interpose/hooks/object.h"
#include "interpose/hooks/pointer.h"

/* Adds a node of one row, from the start of the slab. */
static CUresult add_node(enum hook_id id, CUgraph graph, const struct location *block, size_t bytes)
{
    CUgraphNode node;
    CUDA_MEMSET_NODE_PARAMS fill = {
        .dst = block->slab_base, .elementSize = 1, .width = bytes, .height = 1};
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = block->slab_base,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = block->slab_base,
                          .WidthInBytes = bytes,
                          .Height = 1,
                          .Depth = 1};
    uintptr_t parameters = id == HOOK_GraphAddMemsetNode ? (uintptr_t)&fill : (uintptr_t)&copy;
    return driver_call_own(&(struct call){
        &hooks[id],
        {(uintptr_t)&node, (uintptr_t)graph, 0, 0, parameters, (uintptr_t)block->context->handle}});
}

/* address is that of an operand which is out of bounds, or 0. */
static CUresult conclude(struct call *call, enum hook_id id, uint64_t address)
{
    struct location block = address ? lookup_address(address) : (struct location){0};
    CUgraph graph;
    if (!block.in_slab || !block.in_block || !block.context || !driver.own[id] ||
        driver.cuGraphCreate(&graph, 0) != CUDA_SUCCESS)
        return call_retrying(call);
    bool is_refused = add_node(id, graph, &block, block.slab_size) == CUDA_SUCCESS &&
                      add_node(id, graph, &block, block.slab_size + 1) == CUDA_ERROR_INVALID_VALUE;
    driver.cuGraphDestroy(graph);
    return is_refused ? CUDA_ERROR_INVALID_VALUE : call_retrying(call);
}

static CUresult check_copy(struct call *call, const CUDA_MEMCPY3D *copy)
{
    return conclude(call, HOOK_GraphAddMemcpyNode, bounds_overrun_3d(copy));
}

static CUresult check_memset(struct call *call, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    if (!fill || !fill->width || !fill->height)
        return call_retrying(call);
    uint64_t bytes = multiply_add(fill->height - 1, fill->pitch,
                                  multiply_add(fill->width, fill->elementSize, 0));
    return conclude(call, HOOK_GraphAddMemsetNode,
                    bounds_fit(0, fill->dst, bytes, false) ? 0 : fill->dst);
}

CUresult hook_copy_node(struct call *call)
{
    return check_copy(call, (const void *)call_argument(call, call->hook->first));
}

CUresult hook_memset_node(struct call *call)
{
    return check_memset(call, (const void *)call_argument(call, call->hook->first));
}

CUresult hook_node(struct call *call)
{
    const CUgraphNodeParams *node = (const void *)call_argument(call, call->hook->first);
    if (node && node->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        return check_copy(call, &node->memcpy.copyParams);
    if (!node || node->type != CU_GRAPH_NODE_TYPE_MEMSET) {
        CUresult result = call_retrying(call);
        if (result == CUDA_SUCCESS && node)
            graph_node_count(node);
        return result;
    }
    const CUDA_MEMSET_NODE_PARAMS_v2 *fill = &node->memset;
    return check_memset(call,
                        &(CUDA_MEMSET_NODE_PARAMS){fill->dst, fill->pitch, fill->value,
                                                   fill->elementSize, fill->width, fill->height});
}
