/* The caches of frameworks and what is in them, as text. Signal-safe; it needs the report's lock.
 */
#pragma once

#include "report/io/writer.h"
#include "report/snapshot.h"

/* A line for each cache on the device whose contents are seen, in the table of totals. */
void tensors_write_totals(struct writer *out, const struct snapshot *snapshot, int device);

/* What its caches hold now, for a failure. */
void tensors_write_room(struct writer *out, const struct snapshot *snapshot, int device);

/* Shares of the rows that are on the device. */
void tensors_write_shares(struct writer *out, const struct site_row *rows, int device);

/* Their sum, on one device or with -1 on all. */
struct amount tensors_sum(const struct site_row *rows, int device);

/* How to see inside a cache, or NULL if its contents are seen. */
const char *tensors_advice(const struct cache_row *cache);
