/* Sites as lines of text. Signal-safe; it needs the report's lock. */
#pragma once

#include "report/io/writer.h"
#include "report/snapshot.h"

/* "GPU 0", "managed 0", "pinned 0" or "GL 0". */
struct label space_label(enum space space, int device);

/* Up to most frames, from the user's first, one on each indented line. */
void locations_put_stack(struct writer *out, const struct resolved_stack *resolved, unsigned most);

/* A table's row: the sites that lead with one line of the user's code, added up. */
struct location_row {
    struct location_row *next, *next_alike;
    const struct site_row *site;
    struct amount amount;
};

/* Groups the rows of one device's space, or with SPACE_COUNT all of them, less the segments of seen
 * caches. The largest is first: by blocks if by_count, else by bytes. */
struct location_row *locations_group(const struct site_row *rows, enum space space, int device,
                                     bool by_count);

/* The width of the function column for the first most locations. */
int locations_width(const struct location_row *locations, unsigned most);

/* Ends a table's line with the location's function, location and scope. */
void locations_put_line(struct writer *out, const struct location_row *location, int width);

/* A table of shares of all_bytes. */
void locations_put_shares(struct writer *out, const struct location_row *locations,
                          uint64_t all_bytes, unsigned most);
