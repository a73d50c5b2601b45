/* The footprint, as text. Signal-safe; it needs the report's lock. */
#pragma once

#include "report/io/writer.h"
#include "report/snapshot.h"

/* At most five lines. */
void footprint_write(struct writer *out, const struct footprint_row *row, bool has_later_frees);

/* A line for each large part that is no block, with its site. */
void footprint_write_objects(struct writer *out, const struct footprint_row *row);
