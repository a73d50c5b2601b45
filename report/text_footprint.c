#include "report/text_footprint.h"

#include "report/locations.h"

enum { OWN_LINES = 3, LEAST_SHOWN = 1 << 20 };

static uint64_t most_of(const struct footprint_row *row, enum part part)
{
    return row->peak.parts[part] > row->end.parts[part] ? row->peak.parts[part]
                                                        : row->end.parts[part];
}

/* The largest that is not yet in *shown, or PART_COUNT. */
static enum part next_part(const struct footprint_row *row, unsigned *shown)
{
    enum part best = PART_COUNT;
    for (enum part part = 0; part < PART_COUNT; part++)
        if (!(*shown >> part & 1) && most_of(row, part) &&
            (best == PART_COUNT || most_of(row, part) > most_of(row, best)))
            best = part;
    *shown |= 1U << best;
    return best;
}

static void put_part(struct writer *out, const struct footprint_row *row, enum part part)
{
    print(out, "%s%s", part_table[part].words, part >= FIRST_ESTIMATED_PART ? " (estimated)" : "");
    if (!row->sites[part]) {
        put(out, "\n");
        return;
    }
    put(out, ", from ");
    locations_put_line(out, &(struct location_row){.site = row->sites[part]}, 0);
}

void footprint_write(struct writer *out, const struct footprint_row *row, bool has_later_frees)
{
    static const char *const bases[] = {
        [BASIS_PARTS] = "is at least this; NVML gave no total",
        [BASIS_NVML] = "as nvidia-smi counts it",
        [BASIS_NVML_OTHER_PID] =
            "as nvidia-smi counts it, under the pid that came with its context"};
    print(out, "  GPU %d in all %8s %10s  %s%s\n", row->device, size_label(row->peak.bytes).text,
          size_label(row->end.bytes).text, bases[row->basis],
          has_later_frees ? ", before the last destructors" : "");
    unsigned shown = 0;
    enum part part;
    for (int line = 0; line < OWN_LINES && (part = next_part(row, &shown)) < PART_COUNT; line++) {
        print(out, "%23s %10s  ", size_label(row->peak.parts[part]).text,
              size_label(row->end.parts[part]).text);
        put_part(out, row, part);
    }
    const char *separator = "    Also at the peak: ";
    while ((part = next_part(row, &shown)) < PART_COUNT)
        if (row->peak.parts[part] >= LEAST_SHOWN) {
            print(out, "%s%s %s", separator, size_label(row->peak.parts[part]).text,
                  part_table[part].words);
            separator = ", ";
        }
    if (row->peak.unexplained || row->end.unexplained) {
        print(out, "%s%s unexplained (%s at the end)", separator,
              size_label(row->peak.unexplained).text, size_label(row->end.unexplained).text);
        separator = ", ";
    }
    put(out, *separator == ',' ? "\n" : "");
}

void footprint_write_objects(struct writer *out, const struct footprint_row *row)
{
    struct footprint_row now = *row;
    now.peak = now.end;
    unsigned shown = 1U << PART_BLOCKS | 1U << PART_POOL;
    enum part part;
    for (int line = 0; line < OWN_LINES && (part = next_part(&now, &shown)) < PART_COUNT &&
                       now.end.parts[part] >= now.end.bytes / 20;
         line++) {
        print(out, "  %6s  %9s  ", share_label(now.end.parts[part], now.end.bytes).text,
              size_label(now.end.parts[part]).text);
        put_part(out, &now, part);
    }
    if (now.end.unexplained >= now.end.bytes / 20)
        print(out, "  %6s  %9s  unexplained\n",
              share_label(now.end.unexplained, now.end.bytes).text,
              size_label(now.end.unexplained).text);
}
