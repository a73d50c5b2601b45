#include "interpose/books.h"

#include "interpose/scopes.h"
#include "interpose/session.h"
#include "interpose/sharing.h"
#include "report/trace.h"

struct books books;

/* RMM's log is of device memory, and its pointers are addresses. */
RARE static void trace(enum trace_action action, enum kind kind, uint64_t key, uint64_t size,
                       CUstream stream)
{
    if (kind != KIND_DEVICE && kind != KIND_ASYNC)
        return;
    int thread = books.acting_for ? books.acting_for->id : thread_id();
    trace_write(thread, &(struct trace_event){action, key, size, (uintptr_t)stream});
}

void books_trace_failure(const struct request *request)
{
    if (books.is_tracing)
        trace(TRACE_FAILURE, request->kind, 0, request->size, request->stream);
}

struct block *books_add(uint64_t key, const struct request *request, struct range *range)
{
    /* The driver has given this key out again, so its free is under way or went unseen. */
    struct block *stale =
        books.unpooled_blocks || !range ? tracker_find(&books.tracker, key) : NULL;
    if (stale)
        books_evict(stale, &stack_none);
    const struct thread *caller = books_caller();
    struct origin origin = {request->stack, scope_name(caller->scope), request->context,
                            request->kind,  request->device,           request->size_unknown};
    uint64_t charge = range ? 0 : request_charge(request);
    *held_bytes(request->device) += charge;
    struct block *block =
        tracker_add(&books.tracker, key, request->size, &origin, session_time_ms());
    if (!block) {
        *held_bytes(request->device) -= charge;
        return NULL;
    }
    block->range = range;
    if (!range)
        block->slot = request->padding;
    block->flags = (uint8_t)(request->flags | (charge ? BLOCK_CHARGED : 0) |
                             (caller->in_observer ? BLOCK_UNOBSERVED : 0));
    books.unpooled_blocks += !range;
    if (books.is_tracing)
        trace(TRACE_ALLOCATE, request->kind, key, request->size, request->stream);
    return block;
}

void books_enter(uint64_t key, const struct request *request)
{
    books_lock();
    books_add(key, request, NULL);
    books_unlock();
}

static uint64_t charge_of(const struct block *block)
{
    /* Other kinds have other uses for the slot. */
    return block->size + (block->site->origin.kind == KIND_ASYNC ? block->slot : 0);
}

static void stop_holding(struct block *block)
{
    if (block->flags & BLOCK_CHARGED)
        *held_bytes(block->site->origin.device) -= charge_of(block);
    if (block->range)
        books_change_layout();
    if (block->range && block->flags & BLOCK_EXPORTED && block->slot)
        sharing_withdraw(block->slot);
}

void books_remove(struct block *block, struct stack *freed_at, CUstream stream)
{
    stop_holding(block);
    books.unpooled_blocks -= !block->range;
    if (books.is_tracing)
        trace(TRACE_FREE, block->site->origin.kind, block->key, block->size, stream);
    if (freed_at)
        tracker_remove(&books.tracker, block, freed_at, session_time_ms());
    else
        tracker_remove_reset(&books.tracker, block, session_time_ms());
}

void books_evict(struct block *block, struct stack *freed_at)
{
    books.evictions++;
    books_remove(block, freed_at, NULL);
}

void books_orphan(struct block *block)
{
    stop_holding(block);
    books.unpooled_blocks += block->range != NULL;
    block->range = NULL;
    block->flags = (block->flags & BLOCK_REGISTERED) | BLOCK_ORPHANED | BLOCK_UNOBSERVED;
}

uint64_t books_serial_of(uint64_t key)
{
    books_lock();
    const struct block *block = tracker_find(&books.tracker, key);
    uint64_t serial = block ? block->serial : 0;
    books_unlock();
    return serial;
}

static struct block *find_in_slab(struct slab *slab, uint64_t address)
{
    struct block *block = tracker_find(&books.tracker, slab_start_below(slab, address));
    return block && block->range && address - block->key < block->size ? block : NULL;
}

struct block *books_find_holder(uint64_t address)
{
    if (handle_of(address) != address)
        return NULL;
    struct slab *slab = directory_find(&books.directory, address);
    if (slab)
        return find_in_slab(slab, address);
    struct block *block = tracker_find(&books.tracker, address);
    if (block || !books.unpooled_blocks)
        return block;
    while ((block = tracker_next(&books.tracker, block)) && address - block->key >= block->size)
        ;
    return block;
}

struct search {
    uint64_t address;
    struct location location;
};

/* Locked. */
static void locate(void *data)
{
    uint64_t address = ((struct search *)data)->address;
    struct location *location = &((struct search *)data)->location;
    struct slab *slab = directory_find(&books.directory, address);
    const struct block *block = slab ? find_in_slab(slab, address) : NULL;
    if (slab) {
        const struct source *source = (const struct source *)slab->pool;
        *location = (struct location){.in_slab = true,
                                      .is_pinned = source->is_pinned,
                                      .slab_base = slab->base,
                                      .slab_size = slab->size,
                                      .context = source->context};
    } else {
        directory_gap(&books.directory, address, &location->base, &location->size);
        location->size -= location->base;
    }
    if (block) {
        location->in_block = true;
        location->base = block->key;
        location->size = block->size;
        location->serial = block->serial;
        location->flags = block->flags;
    }
}

struct location books_locate(uint64_t address)
{
    struct search search = {.address = address};
    books_run(locate, &search);
    return search.location;
}
