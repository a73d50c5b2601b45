#include "report/text_tensors.h"

#include "report/io/strings.h"
#include "report/locations.h"

enum { MAX_SHARES = 5 };

static uint64_t spare(uint64_t reserved, uint64_t used)
{
    return reserved > used ? reserved - used : 0;
}

void tensors_write_totals(struct writer *out, const struct snapshot *snapshot, int device)
{
    for (const struct cache_row *row = snapshot->caches; row; row = row->next) {
        if (row->device != device || row->kind == KIND_COUNT)
            continue;
        const struct account *account = &row->account;
        print(out, "    %-8s %10s %10s %13s   in %s's cache",
              row->kind == KIND_TENSOR ? "tensors" : "arrays", size_label(account->peak_bytes).text,
              size_label(account->live.bytes).text, count_label(account->allocations).text,
              row->framework);
        if (row->peak_reserved_bytes)
            print(out, "\n    %-8s %10s %10s", "spare",
                  size_label(spare(row->peak_reserved_bytes, account->peak_bytes)).text,
                  size_label(spare(row->reserved_bytes, account->live.bytes)).text);
        put(out, "\n");
    }
}

void tensors_write_room(struct writer *out, const struct snapshot *snapshot, int device)
{
    for (const struct cache_row *row = snapshot->caches; row; row = row->next) {
        if (row->device != device || !row->reserved_bytes)
            continue;
        print(out, "  %s's cache holds %s", row->framework, size_label(row->reserved_bytes).text);
        if (row->kind == KIND_COUNT) {
            print(out, ". Its rows are segments, and not what is in them. %s\n",
                  tensors_advice(row));
            continue;
        }
        struct amount live = row->account.live;
        uint64_t free_bytes = spare(row->reserved_bytes, live.bytes);
        print(out, ": %s in %s %s%s", size_label(live.bytes).text, count_label(live.blocks).text,
              kind_table[row->kind].noun, plural(live.blocks));
        if (free_bytes)
            print(out, ", and %s free in segments that it has not given back",
                  size_label(free_bytes).text);
        put(out, "\n");
    }
}

struct amount tensors_sum(const struct site_row *rows, int device)
{
    struct amount sum = {0};
    for (; rows; rows = rows->next)
        if (device < 0 || rows->origin.device == device)
            sum = (struct amount){sum.bytes + rows->amount.bytes, sum.blocks + rows->amount.blocks};
    return sum;
}

void tensors_write_shares(struct writer *out, const struct site_row *rows, int device)
{
    locations_put_shares(out, locations_group(rows, SPACE_GPU, device, false),
                         tensors_sum(rows, device).bytes, MAX_SHARES);
}

const char *tensors_advice(const struct cache_row *cache)
{
    if (cache->kind != KIND_COUNT)
        return NULL;
    if (same_text(cache->framework, "XLA"))
        return "To see each of JAX's arrays, set XLA_PYTHON_CLIENT_ALLOCATOR=platform.";
    if (same_text(cache->framework, "CuPy"))
        return "To see each array, start with cudapool run, and import cupy before any thread "
               "starts.";
    return "Its tensors were not all seen; to see each, set PYTORCH_NO_CUDA_MEMORY_CACHING=1.";
}
