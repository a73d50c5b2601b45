/* Sites as lines of text. Signal-safe; it needs the report's lock. */
#ifndef REPORT_PLACES_H
#define REPORT_PLACES_H

#include "report/snapshot.h"
#include "report/writer.h"

/* "GPU 0", "managed 0", "pinned 0" or "GL 0". */
struct label space_label(enum space space, int device);

/* Up to most frames, from the user's first, one on each indented line. */
void places_put_chain(struct writer *out, const struct chain *chain, unsigned most);

/* A table's row: the sites that lead with one line of the user's code, added up. */
struct place {
    struct place *next, *next_alike;
    const struct site_row *site;
    struct amount amount;
};

/* Groups the rows of one device's space, or with SPACE_COUNT all of them. The largest is first:
 * by blocks if by_count, else by bytes. */
struct place *places_group(const struct site_row *rows, enum space space, int device,
                           bool by_count);

/* The width of the function column for the first most places. */
int places_width(const struct place *places, unsigned most);

/* Ends a table's line with the place's function, location and scope. */
void places_put_line(struct writer *out, const struct place *place, int width);

/* A table of shares of all_bytes. */
void places_put_shares(struct writer *out, const struct place *places, uint64_t all_bytes,
                       unsigned most);

#endif
