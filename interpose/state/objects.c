#include "interpose/state/objects.h"

#include "interpose/base/process.h"
#include "interpose/state/scopes.h"

#include <fcntl.h>
#include <stdlib.h>

enum { HAS_ALIASES = 1, IS_GUESSED = 2 }; /* in an object's flags */

/* The signal that would announce input, which nobody asks of these files. An emulator lacks the
 * highest ones. */
enum { DESCRIPTOR_MARK = 55 };

enum { MAX_CORRECTED = 4096 };

struct alias {
    uint64_t key;
    struct block *object;
    UT_hash_handle hh;
};

GUARDED static struct alias *aliases;

LOCKED static void drop_aliases(const struct block *object)
{
    struct alias *alias, *next;
    if (!(object->flags & HAS_ALIASES))
        return;
    HASH_ITER(hh, aliases, alias, next) {
        if (alias->object != object)
            continue;
        // NOLINTNEXTLINE(clang-analyzer-*): the table moves on to the next alias
        HASH_DELETE(hh, aliases, alias);
        free(alias);
    }
}

void alias_add(uint64_t key, struct block *object)
{
    struct alias *alias;
    HASH_FIND(hh, aliases, &key, sizeof key, alias);
    if (!alias && (alias = calloc(1, sizeof *alias))) {
        alias->key = key;
        HASH_ADD(hh, aliases, key, sizeof key, alias);
    }
    if (alias && alias->hh.tbl) {
        alias->object = object;
        object->flags |= HAS_ALIASES;
    } else {
        free(alias);
    }
}

struct block *alias_find(uint64_t key)
{
    struct alias *alias;
    HASH_FIND(hh, aliases, &key, sizeof key, alias);
    return alias ? alias->object : NULL;
}

uint64_t object_remove(struct block *object)
{
    if (!object)
        return 0;
    uint64_t size = object->size;
    drop_aliases(object);
    tracker_remove(&state.objects, object, &stack_none, process_time_ms());
    return size;
}

uint64_t object_end(uint64_t key)
{
    state_lock();
    uint64_t size = object_remove(object_under(key));
    state_unlock();
    return size;
}

struct block *object_add(uint64_t key, const struct request *request)
{
    object_remove(object_under(key));
    struct origin origin = {
        request->stack,  scope_name(this_thread.scope), {request->context}, request->kind,
        request->device, request->size_unknown,         &this_thread};
    return tracker_add(&state.objects, key, request->size, &origin, process_time_ms());
}

void object_grow(struct block *object, int64_t bytes)
{
    if (object && bytes)
        tracker_resize(
            object,
            bytes < 0 && (uint64_t)-bytes > object->size ? 0 : object->size + (uint64_t)bytes,
            process_time_ms());
}

void object_explain(struct block *object, int64_t bytes)
{
    if (!object)
        return;
    uint64_t before = object->size;
    object_grow(object, bytes);
    state.devices[object->site->origin.device].remainder -= (int64_t)(object->size - before);
}

void object_defer(const struct block *object)
{
    if (object)
        state.devices[object->site->origin.device].unmeasured_key = object->key;
}

void object_guess(struct block *object, int64_t bytes)
{
    object_grow(object, bytes);
    object->flags |= IS_GUESSED;
    object_defer(object);
}

int64_t objects_claim_heap(struct context *context, int64_t new_bytes)
{
    int64_t heap_bytes = (int64_t)context->awaited_heap_bytes;
    if (heap_bytes <= 0 || new_bytes < heap_bytes)
        return 0;
    object_explain(object_of_context(context, KIND_HEAP, &stack_none), heap_bytes);
    context->awaited_heap_bytes = 0;
    return heap_bytes;
}

void objects_settle(int device, int64_t bytes)
{
    for (struct context *context = state.contexts; context; context = context->next)
        if (context->device == device && context->handle)
            bytes -= objects_claim_heap(context, bytes);
    /* What is too much was guessed, and not always for the latest object or its site. */
    struct block *object = NULL;
    for (int left = MAX_CORRECTED;
         bytes < 0 && left && (object = tracker_next(&state.objects, object)); left--) {
        uint64_t before = object->size;
        if (object->flags & IS_GUESSED && object->site->origin.device == device)
            object_grow(object, bytes);
        bytes += (int64_t)(before - object->size);
    }
    object_grow(object_under(state.devices[device].unmeasured_key), bytes);
    state.devices[device].unmeasured_key = 0;
}

struct block *object_of_context(struct context *context, enum kind kind, struct stack *stack)
{
    uint64_t key = object_key(kind, (uintptr_t)context);
    struct block *object = object_under(key);
    if (object || !context->handle)
        return object;
    return object_add(
        key, &(struct request){
                 .kind = kind, .device = context->device, .context = context, .stack = stack});
}

void objects_forget(const struct context *context)
{
    for (struct block *object = tracker_next(&state.objects, NULL), *next; object; object = next) {
        next = tracker_next(&state.objects, object);
        if (object->site->origin.context != context)
            continue;
        drop_aliases(object);
        if (object->site->origin.kind >= KIND_CONTEXT)
            tracker_remove(&state.objects, object, &stack_none, process_time_ms());
        /* The runtime's own exit handler is no reset. */
        else if (!process_is_exiting)
            tracker_remove_reset(&state.objects, object, process_time_ms());
    }
}

void descriptor_mark(int descriptor)
{
    (void)fcntl(descriptor, F_SETSIG, DESCRIPTOR_MARK);
}

void descriptors_sweep(void)
{
    size_t count = 0;
    state_lock();
    for (int device = 0; device < MAX_DEVICES; device++)
        count += state.objects.accounts[device][KIND_EXPORT].live.blocks;
    struct block *copies = count ? malloc(count * sizeof *copies) : NULL, *end = copies;
    for (struct block *object = NULL; copies && (object = tracker_next(&state.objects, object));)
        if (object->site->origin.kind == KIND_EXPORT)
            *end++ = *object;
    state_unlock();
    for (const struct block *copy = copies; copy < end; copy++) {
        if (fcntl((int)copy->key, F_GETSIG) == DESCRIPTOR_MARK)
            continue;
        state_lock();
        struct block *object = object_under(copy->key);
        if (object && object->serial == copy->serial)
            object_remove(object);
        state_unlock();
    }
    free(copies);
}
