#include "scripts/replay/player.h"

#define NO_HOST_MEMORY "host memory ran out"

static void note_oddity(struct player *player, enum oddity oddity, uint64_t line)
{
    if (!player->oddities[oddity].count++)
        player->oddities[oddity].first_line = line;
}

static void note_failure(struct player *player, uint64_t size, uint64_t line)
{
    if (player->failure_count < FAILURES_KEPT)
        player->failures[player->failure_count] =
            (struct failure){line, size, player->used_bytes, player->gpu.held_bytes};
    player->failure_count++;
}

static struct traced_block *find_block(const struct player *player, uint64_t address)
{
    struct traced_block *block;
    HASH_FIND_BYHASHVALUE(hh, player->blocks, &address, sizeof address, hash_word(address), block);
    return block;
}

/* False when host memory is out. */
static bool serve(struct player *player, struct traced_block *block, uint64_t line)
{
    int status = gpu_allocate(&player->gpu, block->size, &block->range);
    player->allocations++;
    block->is_served = status == POOL_OK;
    if (block->is_served)
        player->used_bytes += block->size;
    else
        note_failure(player, block->size, line);
    return status != POOL_NO_HOST_MEMORY;
}

static const char *count_request(struct player *player, uint64_t size, uint64_t line)
{
    if (__builtin_add_overflow(player->requested_bytes, size, &player->requested_bytes))
        return "the live blocks add up to more than 64 bits can count";
    if (player->requested_bytes > player->peak_requested_bytes) {
        player->peak_requested_bytes = player->requested_bytes;
        player->peak_line = line;
    }
    return NULL;
}

static void give_back(struct player *player, const struct traced_block *block)
{
    player->requested_bytes -= block->size;
    if (block->is_served) {
        player->used_bytes -= block->size;
        gpu_free(&player->gpu, block->size, block->range);
    }
}

static void end_block(struct player *player, struct traced_block *block)
{
    give_back(player, block);
    HASH_DELETE(hh, player->blocks, block);
    free(block);
}

static const char *play_allocation(struct player *player, const struct trace_event *event,
                                   uint64_t line)
{
    struct traced_block *block = calloc(1, sizeof *block);
    if (!block)
        return NO_HOST_MEMORY;
    block->address = event->address;
    block->size = event->size;
    struct traced_block *stale = find_block(player, event->address);
    HASH_ADD_BYHASHVALUE(hh, player->blocks, address, sizeof block->address,
                         hash_word(block->address), block);
    if (!block->hh.tbl) {
        free(block);
        return NO_HOST_MEMORY;
    }
    if (stale) {
        note_oddity(player, ODD_MISSING_FREE, line);
        end_block(player, stale);
    }
    return serve(player, block, line) ? count_request(player, event->size, line) : NO_HOST_MEMORY;
}

/* The trace cannot say how long the program would have kept a block that it never got. */
static const char *play_recorded_failure(struct player *player, uint64_t size, uint64_t line)
{
    struct traced_block block = {.size = size};
    player->recorded_failures++;
    if (!serve(player, &block, line))
        return NO_HOST_MEMORY;
    if (!block.is_served)
        return NULL;
    player->recorded_failures_served++;
    const char *problem = count_request(player, size, line);
    give_back(player, &block);
    return problem;
}

static void play_free(struct player *player, const struct trace_event *event, uint64_t line)
{
    struct traced_block *block = find_block(player, event->address);
    if (block) {
        if (block->size != event->size)
            note_oddity(player, ODD_FREE_SIZE, line);
        end_block(player, block);
    } else if (event->address && event->size) {
        note_oddity(player, ODD_UNKNOWN_FREE, line);
    } else {
        player->empty_rows++;
    }
}

const char *player_play(struct player *player, const struct trace_event *event, uint64_t line)
{
    if (event->action == TRACE_FREE)
        play_free(player, event, line);
    else if (!event->size)
        player->empty_rows++;
    else if (event->action == TRACE_FAILURE)
        return play_recorded_failure(player, event->size, line);
    else if (!event->address)
        note_oddity(player, ODD_NULL_BLOCK, line);
    else
        return play_allocation(player, event, line);
    return NULL;
}
