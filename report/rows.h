/* Lists of sites, joined where they read alike. Signal-safe; it needs the report's lock. */
#pragma once

#include "report/snapshot.h"

struct site_list {
    struct site_row *rows;
    struct site_row **alike; /* a hash table, which grows with the rows */
    size_t count, buckets;
};

/* Names the site, once. */
const struct resolved_stack *site_stack(const struct snapshot *snapshot, struct site_copy *site);

/* The library or cache that keeps what the site allocates, or NULL. */
const char *site_owner(const struct snapshot *snapshot, struct site_copy *site);

/* A row whose key is its whole stack or, since a model has thousands, a tensor's outline. */
struct site_row row_of(const struct snapshot *snapshot, struct site_copy *site,
                       struct amount amount);

/* Adds a copy, or adds its figures to the row with the same key. */
void rows_add(struct site_list *list, struct site_row fresh);

/* The row with the same key, or NULL. */
const struct site_row *rows_find(const struct site_list *list, struct site_row wanted);

/* The list's rows, largest first. */
struct site_row *rows_by_bytes(const struct site_list *list);
struct site_row *rows_by_blocks(const struct site_list *list);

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

/* In bytes a second; 0 if it was too quick to time. */
static inline uint64_t row_growth_rate(const struct site_row *row)
{
    return row->duration_ms
               ? (uint64_t)((double)row->amount.bytes * 1000 / (double)row->duration_ms)
               : 0;
}
