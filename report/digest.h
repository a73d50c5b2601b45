/* Names a snapshot's sites, joins those that read alike, and sorts them into the report's lists.
 * It needs the report's lock, and not the tracker's. Signal-safe. */
#pragma once

#include "report/snapshot.h"
#include "report/symbols/suppressions.h"

/* Fills leaks, kept, suppressed and leaked. */
void digest_live(struct snapshot *snapshot, const struct suppression *suppressions);

/* Fills peak, peak_by_library and churn, and names the faults. */
void digest_history(struct snapshot *snapshot);

/* Every live site of one device's space, whoever owns it. */
struct site_row *digest_holders(struct snapshot *snapshot, enum space space, int device);

/* The library whose code made the allocation, or NULL. */
const char *site_library(const struct site_row *row);

static inline unsigned site_hash(const struct resolved_stack *resolved, const struct origin *origin)
{
    return resolved_hash(resolved) ^ hash_word((uintptr_t)origin->scope + (unsigned)origin->device);
}

/* The order of every list in the report. */
static inline int larger_first(uint64_t one, uint64_t other)
{
    return (one < other) - (one > other);
}

static inline bool site_is_in(const struct site_row *row, enum space space, int device)
{
    return space_of(row->origin.kind) == space && row->origin.device == device;
}
