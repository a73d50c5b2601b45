#include "report/oom.h"

#include "report/digest.h"
#include "report/locations.h"
#include "report/tensors.h"
#include "report/text_footprint.h"
#include "report/text_tensors.h"

#include <unistd.h>

enum { MAX_HOLDERS = 4, MAX_FRAMES = 3 };

enum cause {
    CAUSE_INJECTED,
    CAUSE_LIMIT,
    CAUSE_FRAGMENTATION,
    CAUSE_OWN_USE,
    CAUSE_ELSEWHERE,
    CAUSE_HOST,
    CAUSE_JOB,
    CAUSE_FRAMEWORK
};

void neighbours_add(struct neighbours *neighbours, unsigned pid, uint64_t bytes)
{
    struct neighbour moving = {.pid = pid, .bytes = bytes};
    neighbours->count += bytes > 0;
    for (struct neighbour *each = neighbours->list; each < neighbours->list + MAX_NEIGHBOURS;
         each++)
        if (moving.bytes > each->bytes) {
            struct neighbour smaller = *each;
            *each = moving;
            moving = smaller;
        }
}

static bool fits(uint64_t size, uint64_t used, uint64_t room)
{
    return used <= room && size <= room - used;
}

static enum cause cause_of(const struct oom *oom)
{
    uint64_t size = oom->size;
    if (oom->refuser == REFUSED_BY_FAIL_AT)
        return CAUSE_INJECTED;
    if (oom->refuser == REFUSED_BY_FRAMEWORK)
        return CAUSE_FRAMEWORK;
    if (oom->kind == KIND_PINNED)
        return CAUSE_HOST;
    if (oom->refuser == REFUSED_BY_JOB)
        return CAUSE_JOB;
    if (oom->refuser == REFUSED_BY_LIMIT)
        return oom->stranded && fits(size, oom->live, oom->limit) ? CAUSE_FRAGMENTATION
                                                                  : CAUSE_LIMIT;
    if (size > oom->free && size - oom->free <= oom->stranded)
        return CAUSE_FRAGMENTATION;
    /* A context takes a few per cent of a GPU in any case. */
    bool is_crowded = oom->elsewhere > oom->capacity / 20;
    return is_crowded && oom->elsewhere > oom->objects && fits(size, oom->live, oom->capacity)
               ? CAUSE_ELSEWHERE
               : CAUSE_OWN_USE;
}

const char *oom_cause_name(const struct oom *oom)
{
    static const char *const names[] = {"injected",  "limit",          "fragmentation",
                                        "own use",   "held elsewhere", "host memory",
                                        "job limit", "framework"};
    return names[cause_of(oom)];
}

static bool has_large_objects(const struct oom *oom)
{
    return oom->objects > oom->capacity / 20;
}

static void put_cause(struct writer *out, const struct oom *oom)
{
    struct label live_label = size_label(oom->live);
    const char *live = live_label.text;
    switch (cause_of(oom)) {
    case CAUSE_INJECTED:
        print(out, "CUDAPOOL_FAIL_AT=%lu made this allocation fail\n", oom->attempt);
        break;
    case CAUSE_LIMIT:
        print(out, "over the limit of %s, with %s in use. Raise CUDAPOOL_LIMIT\n",
              size_label(oom->limit).text, live);
        break;
    case CAUSE_FRAMEWORK:
        put(out, "the framework refused by a limit of its own, without asking the driver\n");
        break;
    case CAUSE_JOB:
        print(out,
              "over the job's limit of %s: this process holds %s in blocks and %s besides, and the "
              "job's others hold %s. Raise CUDAPOOL_JOB_LIMIT\n",
              size_label(oom->limit).text, live, size_label(oom->objects + oom->stranded).text,
              size_label(oom->elsewhere).text);
        break;
    case CAUSE_FRAGMENTATION:
        print(out, "fragmentation%s: %s is free in slabs, but ",
              oom->refuser == REFUSED_BY_LIMIT ? " under CUDAPOOL_LIMIT" : "",
              size_label(oom->stranded).text);
        if (oom->quarantined)
            print(out, "%s of it cannot be reused, as after an export",
                  size_label(oom->quarantined).text);
        else
            put(out, "not in one piece");
        print(out, ". Set %s=0\n",
              oom->has_initial_slab ? "CUDAPOOL_INITIAL_SIZE" : "CUDAPOOL_MAX_SHARED");
        break;
    case CAUSE_OWN_USE:
        if (has_large_objects(oom)) {
            print(out,
                  "the program's own use: of %s, its blocks hold %s and the driver holds %s more "
                  "for it\n",
                  size_label(oom->capacity).text, live, size_label(oom->objects).text);
            break;
        }
        print(out,
              "the program's own use: it holds %s of %s, and %s is free. No setting helps; free "
              "memory or ask for less\n",
              live, size_label(oom->capacity).text, size_label(oom->free).text);
        break;
    case CAUSE_ELSEWHERE:
        print(out,
              "%s of %s is held elsewhere (other processes, or not counted); the program holds "
              "%s. See nvidia-smi\n",
              size_label(oom->elsewhere).text, size_label(oom->capacity).text, live);
        break;
    default:
        print(out, "the host has no more memory to pin, with %s pinned\n", live);
    }
}

static void put_neighbours(struct writer *out, const struct oom *oom)
{
    const struct neighbours *neighbours = &oom->neighbours;
    if (neighbours->count)
        print(out, "  Other processes %s\n",
              oom->refuser == REFUSED_BY_JOB ? "of the job" : "on this GPU");
    for (unsigned i = 0; i < neighbours->count && i < MAX_NEIGHBOURS; i++) {
        const struct neighbour *each = &neighbours->list[i];
        print(out, "  %10s  pid %u%s%s\n", size_label(each->bytes).text, each->pid,
              *each->name ? "  " : "", each->name);
    }
    if (neighbours->count > MAX_NEIGHBOURS)
        print(out, "    and %s more\n", count_label(neighbours->count - MAX_NEIGHBOURS).text);
}

void oom_write(struct snapshot *snapshot, void *data)
{
    const struct oom *oom = data;
    enum space space = space_of(oom->kind);
    char buffer[4096];
    struct writer out = {buffer, sizeof buffer, .descriptor = STDERR_FILENO,
                         .escape = ESCAPE_TERMINAL};
    print(&out,
          "cudapool: out of memory on %s, asking for %s: ", space_label(space, oom->device).text,
          size_label(oom->size).text);
    put_cause(&out, oom);
    digest_wrappers(snapshot);
    struct resolved_stack resolved = resolve_stack(oom->stack, snapshot->stack_depth);
    locations_put_stack(&out, &resolved, MAX_FRAMES);
    tensors_digest(snapshot);
    bool has_tensors =
        space == SPACE_GPU && tensors_sum(snapshot->live_tensors, oom->device).blocks;
    if (space == SPACE_GPU)
        tensors_write_room(&out, snapshot, oom->device);
    if (has_tensors) {
        put(&out, "  Largest tensors\n");
        tensors_write_shares(&out, snapshot->live_tensors, oom->device);
    }
    digest_footprints(snapshot);
    bool shows_objects =
        has_tensors || (oom->refuser == REFUSED_BY_DRIVER && has_large_objects(oom));
    for (const struct footprint_row *row = snapshot->footprints; row; row = row->next)
        if (row->device == oom->device && space == SPACE_GPU && shows_objects) {
            print(&out, "  Besides blocks: %s\n", size_label(oom->objects).text);
            footprint_write_objects(&out, row);
        }
    struct location_row *holders =
        locations_group(digest_holders(snapshot, space, oom->device), space, oom->device, false);
    if (holders && resolved.count && cause_of(oom) != CAUSE_INJECTED) {
        put(&out, has_tensors ? "  Outside the cache\n" : "  Largest holders\n");
        locations_put_shares(&out, holders, oom->live, MAX_HOLDERS);
    }
    put_neighbours(&out, oom);
    if (oom->is_last_for_now)
        put(&out, "  Further failures are explained once a minute; the report counts them all.\n");
    writer_flush(&out);
}
