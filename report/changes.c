#include "report/changes.h"

#include "report/leaks.h"
#include "report/rows.h"

enum { MOMENTS = 3 };

static bool has_changed(const struct site_copy *site)
{
    return site->at_mark.bytes != site->live.bytes || site->at_mark.blocks != site->live.blocks ||
           site->at_mark.bytes != site->at_recent_peak.bytes;
}

void changes_find(struct snapshot *snapshot, const struct suppression *suppressions)
{
    struct site_list lists[MOMENTS] = {0};
    struct site_copy *const all[] = {snapshot->sites, snapshot->tensor_sites};
    for (int i = 0; i < 2; i++)
        for (struct site_copy *site = all[i]; site; site = site->next) {
            if (!has_changed(site) || site_owner(snapshot, site) ||
                leaks_suppression(snapshot, suppressions, site))
                continue;
            const struct amount amounts[MOMENTS] = {site->at_mark, site->at_recent_peak,
                                                    site->live};
            struct site_row row = row_of(snapshot, site, site->live);
            row.origin.scope = NULL;
            for (int moment = 0; moment < MOMENTS; moment++)
                if ((row.amount = amounts[moment]).blocks)
                    rows_add(&lists[moment], row);
        }
    snapshot->changes.before = rows_by_bytes(&lists[0]);
    snapshot->changes.peak = rows_by_bytes(&lists[1]);
    snapshot->changes.after = rows_by_bytes(&lists[2]);
}
