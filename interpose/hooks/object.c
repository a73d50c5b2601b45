#include "interpose/hooks/object.h"

#include "interpose/alloc/context.h"
#include "interpose/alloc/sampling.h"
#include "interpose/base/process.h"
#include "interpose/hooks/first_use.h"
#include "interpose/hooks/hooks.h"
#include "interpose/state/driver_pools.h"
#include "interpose/state/objects.h"
#include "tracker/stacks/capture.h"

#include <string.h>

/* What the runtime registers for each object file with device code, and loads when it is needed. */
enum { FATBIN_WRAPPER_MAGIC = 0x466243b1 };

/* The most objects of a kind that have been live. Below that, the driver reuses what it has. */
GUARDED static uint64_t most_streams[MAX_DEVICES], most_graphs[MAX_DEVICES];

static uint64_t key_for(const struct hook *hook, const struct context *context, uint64_t handle)
{
    /* Each context numbers these from 1. */
    if (hook->kind == KIND_TEXTURE)
        handle ^= (uint64_t)(hash_word((uintptr_t)context + hook->unit) >> 8) << 32;
    return object_key(hook->kind, handle);
}

static struct request request_in(struct context *context, enum kind kind, uint64_t size)
{
    return (struct request){.kind = kind,
                            .device = context ? context->device : 0,
                            .size = size,
                            .context = context,
                            .stack = stack_capture()};
}

static struct context *owning_context(void)
{
    return process_is_tracked ? context_owner(context_current()) : NULL;
}

void object_count(enum kind kind, uint64_t handle, uint64_t size)
{
    struct request request = request_in(owning_context(), kind, size);
    state_lock();
    object_add(object_key(kind, handle), &request);
    state_unlock();
}

static bool may_take_memory(enum kind kind, int device)
{
    if (kind == KIND_MODULE)
        return true;
    state_lock();
    uint64_t *most = kind == KIND_STREAM ? &most_streams[device] : &most_graphs[device];
    bool is_most = state.objects.accounts[device][kind].live.blocks >= *most;
    *most += is_most;
    state_unlock();
    return is_most;
}

/* An object that was not measured is given the mean size, out of what ended ones left. */
LOCKED static void estimate(struct block *object, struct context *context, bool is_new_memory)
{
    struct amount live = object->site->account->live;
    int64_t bytes = live.blocks > 1 ? (int64_t)(live.bytes / (live.blocks - 1)) : 0;
    if (is_new_memory) {
        object_guess(object, bytes);
        return;
    }
    struct block *spare = object_under(object_key(KIND_SPARE, (uintptr_t)context));
    uint64_t left = spare ? spare->size : 0;
    const uint64_t *most = object->site->origin.kind == KIND_STREAM ? most_streams : most_graphs;
    if (most[context->device] >= live.blocks)
        bytes = (int64_t)(left / (most[context->device] - live.blocks + 1));
    bytes = (uint64_t)bytes < left ? bytes : (int64_t)left;
    object_grow(spare, -bytes);
    object_grow(object, bytes);
}

CUresult hook_create(struct call *call)
{
    const struct hook *hook = call->hook;
    struct context *context = owning_context();
    bool is_new_memory =
        context && hook->is_measured && may_take_memory(hook->kind, context->device);
    struct gauge gauge = gauge_start(is_new_memory ? context : NULL);
    CUresult result = call_retrying(call);
    if (result != CUDA_SUCCESS || !process_is_tracked)
        return result;
    uint64_t handle = *(uint64_t *)call->args[0];
    struct request request = request_in(context, hook->kind, 0);
    request.size_unknown = hook->kind == KIND_IMPORT;
    int64_t bytes;
    bool is_measured = gauge_stop(&gauge, &bytes);
    state_lock();
    struct block *object = object_add(key_for(hook, context, handle), &request);
    object_explain(object, bytes);
    if (!is_measured && bytes)
        object_defer(object);
    else if (!is_measured && object && context && hook->is_measured)
        estimate(object, context, is_new_memory);
    state_unlock();
    if (context && bytes)
        sample_again(context->device);
    return result;
}

CUresult hook_destroy(struct call *call)
{
    const struct hook *hook = call->hook;
    uint64_t key =
        key_for(hook, hook->kind == KIND_TEXTURE ? owning_context() : NULL, call->args[0]);
    /* Before the call, because afterwards another thread may be given the same handle. */
    state_lock();
    struct block *object = object_under(key);
    struct context *context = object ? object->site->origin.context : NULL;
    uint64_t size = object_remove(object);
    /* The memory stays with the driver, until a sample shows that it has gone. */
    bool has_memory = size && context && hook->kind != KIND_IMPORT;
    if (has_memory)
        object_grow(object_of_context(context, KIND_SPARE, &stack_none), (int64_t)size);
    state_unlock();
    bool may_return_memory = has_memory && hook->kind != KIND_STREAM;
    if (hook->kind == KIND_MODULE || may_return_memory)
        first_uses_forget();
    struct gauge gauge =
        gauge_start(may_return_memory && context == owning_context() ? context : NULL);
    CUresult result = driver_call(call);
    int64_t bytes;
    if (may_return_memory) {
        bool is_measured = gauge_stop(&gauge, &bytes);
        state_lock();
        struct block *spare = object_under(object_key(KIND_SPARE, (uintptr_t)context));
        if (is_measured)
            object_explain(spare, bytes < 0 ? bytes : 0);
        else
            object_grow(spare, -(int64_t)size);
        state_unlock();
    }
    return result;
}

CUresult hook_library_load(struct call *call)
{
    const void *image = (const void *)call->args[1];
    if (image && !strncmp(image, (const char *)&(uint32_t){FATBIN_WRAPPER_MAGIC}, sizeof(uint32_t)))
        return call_retrying(call);
    return hook_create(call);
}

CUresult hook_ipc_open_event(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        object_count(KIND_EVENT, *(uint64_t *)call->args[0], 0);
    return result;
}

/* ---- Graphs ---- */

void graph_memory_add(uint64_t address, uint64_t size, int device)
{
    if (!device_prepare(device))
        return;
    struct request request = {
        .kind = KIND_GRAPH_MEMORY, .device = device, .size = size, .stack = stack_capture()};
    state.devices[device].has_graph_memory = true;
    state_lock();
    object_add(object_key(KIND_GRAPH_MEMORY, address), &request);
    state_unlock();
}

CUresult hook_graph_alloc_node(struct call *call)
{
    const CUDA_MEM_ALLOC_NODE_PARAMS *node = (const void *)call->args[4];
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        graph_memory_add(node->dptr, node->bytesize, device_at_location(&node->poolProps.location));
    return result;
}

CUresult hook_graph_free_node(struct call *call)
{
    CUresult result = driver_call(call);
    if (result == CUDA_SUCCESS)
        object_end(object_key(KIND_GRAPH_MEMORY, call->args[4]));
    return result;
}

void graph_node_count(const CUgraphNodeParams *node)
{
    /* From CUDA 12.9 on, the word after a child graph says whether the parent takes it over. */
    const struct {
        CUgraph graph;
        int is_moved;
    } *child = (const void *)&node->graph;
    if (node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        graph_memory_add(node->alloc.dptr, node->alloc.bytesize,
                         device_at_location(&node->alloc.poolProps.location));
    else if (node->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        object_end(object_key(KIND_GRAPH_MEMORY, node->free.dptr));
    else if (node->type == CU_GRAPH_NODE_TYPE_GRAPH && child->is_moved)
        object_end(object_key(KIND_GRAPH, (uintptr_t)child->graph));
}

/* ---- Imports ---- */

void import_open(uint64_t address, uint64_t size)
{
    if (!size)
        driver.cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
    struct request request = request_in(owning_context(), KIND_IMPORT, size);
    state_lock();
    struct block *object = object_under(object_key(KIND_IMPORT, address));
    if (object)
        object->extra_references++;
    else
        object_add(object_key(KIND_IMPORT, address), &request);
    state_unlock();
}

void import_close(uint64_t address)
{
    state_lock();
    struct block *object = object_under(object_key(KIND_IMPORT, address));
    if (object && object->extra_references)
        object->extra_references--;
    else
        object_remove(object);
    state_unlock();
}

CUresult hook_import_pointer(struct call *call)
{
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS) {
        state.has_driver_pools = true;
        import_open(*(uint64_t *)call->args[0], 0);
    }
    return result;
}

CUresult hook_import_external(struct call *call)
{
    const CUDA_EXTERNAL_MEMORY_HANDLE_DESC *memory = (const void *)call->args[1];
    CUresult result = call_retrying(call);
    if (result == CUDA_SUCCESS)
        object_count(KIND_IMPORT, *(uint64_t *)call->args[0], memory->size);
    return result;
}
