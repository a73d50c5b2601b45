#include "interpose/hooks/gl.h"

#include "interpose/alloc/alloc.h"
#include "interpose/alloc/context.h"
#include "interpose/alloc/free.h"
#include "interpose/driver/gl_query.h"
#include "interpose/hooks/hooks.h"
#include "tracker/stacks/capture.h"

struct request gl_request(unsigned name, unsigned target)
{
    struct request request = {.kind = KIND_GL};
    request.size_unknown = !gl_size_of(name, target, &request.size);
    return request;
}

uint64_t gl_legacy_key(unsigned buffer)
{
    uint64_t context = hash_word((uintptr_t)gl_current_context()) >> (64 - KEY_TAG_SHIFT);
    return key_of(KEY_GL_NAME, context << 32 | buffer);
}

uint64_t gl_find_legacy(unsigned buffer)
{
    uint64_t key = gl_legacy_key(buffer);
    state_lock();
    const struct block *block = block_find(key);
    if (!block)
        while ((block = tracker_next(&state.tracker, block)) &&
               (block->key >> KEY_TAG_SHIFT != KEY_GL_NAME || (unsigned)block->key != buffer))
            ;
    key = block ? block->key : key;
    state_unlock();
    return key;
}

static CUresult enter(struct call *call, unsigned name, unsigned target)
{
    this_thread.hook_entries++;
    struct context *context = context_owner(context_current());
    CUresult result = context ? call_retrying(call) : alloc_uncounted(call);
    if (!context || result != CUDA_SUCCESS)
        return result;
    struct request request = gl_request(name, target);
    request.context = context;
    request.device = context->device;
    request.stack = stack_capture();
    bool is_legacy = call->hook->id == HOOK_GLRegisterBufferObject;
    uint64_t key =
        is_legacy ? gl_legacy_key(name) : key_of(KEY_GL_RESOURCE, *(uint64_t *)call->args[0]);
    block_add_unpooled(key, &request);
    return result;
}

CUresult hook_gl_register_legacy(struct call *call)
{
    return enter(call, (unsigned)call->args[0], GL_TARGET_BUFFER);
}

CUresult hook_gl_register_buffer(struct call *call)
{
    return enter(call, (unsigned)call->args[1], GL_TARGET_BUFFER);
}

CUresult hook_gl_register_image(struct call *call)
{
    return enter(call, (unsigned)call->args[1], (unsigned)call->args[2]);
}

CUresult hook_gl_unregister_legacy(struct call *call)
{
    return free_block(call, gl_find_legacy((unsigned)call->args[0]), FREE_HANDLE);
}

CUresult hook_gl_unregister(struct call *call)
{
    return free_block(call, key_of(KEY_GL_RESOURCE, call->args[0]), FREE_HANDLE);
}
