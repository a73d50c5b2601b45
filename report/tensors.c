#include "report/tensors.h"

#include "report/io/scratch.h"
#include "report/io/strings.h"
#include "report/rows.h"
#include "report/symbols/known.h"

#include <utlist.h>

static struct cache_row *cache_of(struct snapshot *snapshot, const char *framework, int device)
{
    struct cache_row *row = snapshot->caches;
    while (row && !(row->device == device && same_text(row->framework, framework)))
        row = row->next;
    if (!row && (row = scratch_take(sizeof *row))) {
        *row = (struct cache_row){.framework = framework, .device = device, .kind = KIND_COUNT};
        LL_APPEND(snapshot->caches, row);
    }
    return row;
}

static void note_segment(struct snapshot *snapshot, struct site_copy *site)
{
    const char *owner = site_owner(snapshot, site);
    /* With its cache off, what PyTorch keeps is workspaces. */
    bool is_cache = same_text(owner, "CuPy") || same_text(owner, "XLA") ||
                    (same_text(owner, "PyTorch") &&
                     module_is_pytorch_cache(site->resolved.frames[0]->module, site->origin.kind,
                                             snapshot->pytorch_caches));
    struct cache_row *cache = is_cache ? cache_of(snapshot, owner, site->origin.device) : NULL;
    if (!cache)
        return;
    cache->reserved_bytes += site->live.bytes;
    cache->peak_reserved_bytes += site->at_peak.bytes;
    site->is_segment = cache->kind != KIND_COUNT;
}

static void add_tensors(struct snapshot *snapshot, struct site_copy *site, struct site_list *peak,
                        struct site_list *live)
{
    struct site_row row = row_of(snapshot, site, site->at_peak);
    row.exempted_by = site_owner(snapshot, site);
    if (row.amount.blocks)
        rows_add(peak, row);
    row.amount = site->live;
    if (row.amount.blocks)
        rows_add(live, row);
    for (struct cache_row *cache = snapshot->caches; cache && row.exempted_by; cache = cache->next)
        if (cache->kind == site->origin.kind && cache->device == site->origin.device)
            cache->workspace_bytes += site->live.bytes;
}

void tensors_find_caches(struct snapshot *snapshot)
{
    for (struct site_copy *site = snapshot->sites; site; site = site->next)
        if (space_of(site->origin.kind) == SPACE_GPU && site->live.blocks + site->at_peak.blocks)
            note_segment(snapshot, site);
    /* The segments were counted at the peak of all blocks, which may be another moment. */
    for (struct cache_row *row = snapshot->caches; row; row = row->next) {
        if (row->peak_reserved_bytes < row->reserved_bytes)
            row->peak_reserved_bytes = row->reserved_bytes;
        if (row->peak_reserved_bytes < row->account.peak_bytes)
            row->peak_reserved_bytes = 0;
    }
}

void tensors_digest(struct snapshot *snapshot)
{
    tensors_find_caches(snapshot);
    struct site_list peak = {0}, live = {0};
    for (struct site_copy *site = snapshot->tensor_sites; site; site = site->next)
        if (site->live.blocks + site->at_peak.blocks)
            add_tensors(snapshot, site, &peak, &live);
    snapshot->peak_tensors = rows_by_bytes(&peak);
    snapshot->live_tensors = rows_by_bytes(&live);
}
