#include "report/locations.h"

#include "report/io/scratch.h"
#include "report/io/strings.h"
#include "report/rows.h"
#include "report/symbols/known.h"

#include <utlist.h>

enum { WIDEST_NAME = 44, SHOWN_OFFSETS = 3 };

struct label space_label(enum space space, int device)
{
    static const char *const names[SPACE_COUNT] = {"GPU", "managed", "pinned", "GL", "GPU"};
    struct label label;
    struct writer writer = writer_for_string(label.text, sizeof label.text);
    print(&writer, "%s %d", names[space], device);
    return label;
}

static const char *name_of(const struct frame *frame)
{
    return frame->short_name ? frame->short_name : "?";
}

static int widened(int width, const struct frame *frame)
{
    int length = (int)strnlen(name_of(frame), WIDEST_NAME);
    return length > width ? length : width;
}

static void put_frame(struct writer *out, const struct frame *frame, int width)
{
    print(out, "%-*s  ", width, name_of(frame));
    if (frame->file && frame->line > 0)
        print(out, "%s:%d", file_name(frame->file), frame->line);
    else
        print(out, "%s+0x%lx", frame->module ? frame_library(frame) : "", frame->offset);
}

/* The library call that the user's line made. */
static const char *entry_of(const struct resolved_stack *resolved, unsigned lead)
{
    if (lead == 0 || resolved->frames[lead]->folded)
        return NULL;
    const struct frame *entry = resolved->frames[lead - 1];
    /* What Python calls into has a generated name, or none. */
    if (!resolved->frames[lead]->module &&
        (entry->module || (starts_with(entry->short_name, "_") && !entry->is_wrapper) ||
         same_text(entry->short_name, "decorate_context") ||
         starts_with(entry->short_name, "wrapper")))
        return NULL;
    return entry->short_name ? entry->short_name : frame_library(entry);
}

/* A constructor is better known by its class. Returns the length of the name to show. */
static size_t without_constructor(const char *name)
{
    const char *colon = strrchr(name, ':');
    size_t length = strlen(name), last = colon ? strlen(colon + 1) : 0;
    bool repeats = last && length >= 2 * last + 2 && starts_with(colon - 1 - last, colon + 1);
    return repeats ? length - last - 2 : length;
}

static void put_lead(struct writer *out, const struct resolved_stack *resolved, int width)
{
    unsigned lead = resolved_lead(resolved);
    put_frame(out, resolved->frames[lead], width);
    const char *entry = entry_of(resolved, lead);
    if (!entry)
        return;
    const char *name = scratch_copy(entry, without_constructor(entry));
    const struct frame *inner = resolved->frames[lead - 1];
    print(out, " (through %s", name ? name : entry);
    if (inner->is_wrapper && inner->file && inner->line > 0)
        print(out, " %s:%d", file_name(inner->file), inner->line);
    put(out, ")");
}

void locations_put_stack(struct writer *out, const struct resolved_stack *resolved, unsigned most)
{
    if (!resolved->count)
        return;
    unsigned lead = resolved_lead(resolved), end = lead, shown = 0;
    bool all_folded = resolved->frames[lead]->folded;
    int width = 0;
    for (; end < resolved->count && shown < most; end++)
        if (all_folded || !resolved->frames[end]->folded) {
            width = widened(width, resolved->frames[end]);
            shown++;
        }
    for (unsigned i = lead; i < end; i++) {
        if (!all_folded && resolved->frames[i]->folded)
            continue;
        put(out, "    ");
        if (i == lead)
            put_lead(out, resolved, width);
        else
            put_frame(out, resolved->frames[i], width);
        put(out, "\n");
    }
}

static bool same_location(const struct site_row *one, const struct site_row *other)
{
    struct resolved_stack one_part = resolved_telling_part(&one->resolved),
                          other_part = resolved_telling_part(&other->resolved);
    return one->origin.scope == other->origin.scope &&
           same_text(one->exempted_by, other->exempted_by) &&
           site_is_in(one, space_of(other->origin.kind), other->origin.device) &&
           resolved_equal(&one_part, &other_part);
}

static int by_bytes(const struct location_row *one, const struct location_row *other)
{
    return larger_first(one->amount.bytes, other->amount.bytes);
}

static int by_blocks(const struct location_row *one, const struct location_row *other)
{
    return larger_first(one->amount.blocks, other->amount.blocks);
}

struct location_row *locations_group(const struct site_row *rows, enum space space, int device,
                                     bool by_count)
{
    size_t count = 1;
    for (const struct site_row *row = rows; row; row = row->next)
        count += space == SPACE_COUNT || site_is_in(row, space, device);
    struct location_row **buckets = scratch_take(count * sizeof *buckets), *locations = NULL,
                        **end = &locations;
    if (!buckets)
        return NULL;
    for (; rows; rows = rows->next) {
        if (rows->is_segment || (space != SPACE_COUNT && !site_is_in(rows, space, device)))
            continue;
        struct resolved_stack part = resolved_telling_part(&rows->resolved);
        struct location_row **link = &buckets[site_hash(&part, &rows->origin) % count];
        while (*link && !same_location((*link)->site, rows))
            link = &(*link)->next_alike;
        if (!*link) {
            if (!(*link = scratch_take(sizeof **link)))
                break;
            (*link)->site = rows;
            *end = *link;
            end = &(*link)->next;
        }
        (*link)->amount.bytes += rows->amount.bytes;
        (*link)->amount.blocks += rows->amount.blocks;
    }
    int (*compare)(const struct location_row *, const struct location_row *) =
        by_count ? by_blocks : by_bytes;
    LL_SORT(locations, compare);
    return locations;
}

int locations_width(const struct location_row *locations, unsigned most)
{
    int width = 0;
    for (; locations && most; locations = locations->next, most--) {
        const struct resolved_stack *resolved = &locations->site->resolved;
        if (resolved->count)
            width = widened(width, resolved->frames[resolved_lead(resolved)]);
    }
    return width;
}

/* What tells one nameless frame's sites apart: a few offsets, and the script's line. */
static void put_callers(struct writer *out, struct resolved_stack part)
{
    for (unsigned lead = resolved_lead(&part), i = lead + 1; i < part.count; i++) {
        const struct frame *frame = part.frames[i];
        bool is_python = !frame->module && frame->file;
        if (!is_python && i <= lead + SHOWN_OFFSETS)
            print(out, " < 0x%lx", frame->offset);
        if (is_python && !frame->folded) {
            print(out, " < %s:%d", file_name(frame->file), frame->line);
            return;
        }
    }
}

void locations_put_line(struct writer *out, const struct location_row *location, int width)
{
    const struct site_row *site = location->site;
    if (site->resolved.count)
        put_lead(out, &site->resolved, width);
    else
        put(out, "(no stack)");
    put_callers(out, resolved_telling_part(&site->resolved));
    if (site->origin.scope)
        print(out, " [%s]", site->origin.scope);
    put(out, kind_is_tensor(site->origin.kind) && site->exempted_by ? " (a workspace)\n" : "\n");
}

void locations_put_shares(struct writer *out, const struct location_row *locations,
                          uint64_t all_bytes, unsigned most)
{
    int width = locations_width(locations, most + 1);
    struct amount rest = {0};
    for (unsigned shown = 0; locations; locations = locations->next, shown++) {
        /* A last line might as well name its location. */
        if (shown >= most && (rest.blocks || locations->next)) {
            rest.bytes += locations->amount.bytes;
            rest.blocks++;
            continue;
        }
        print(out, "  %6s  %9s  ", share_label(locations->amount.bytes, all_bytes).text,
              size_label(locations->amount.bytes).text);
        locations_put_line(out, locations, width);
    }
    if (rest.blocks)
        print(out, "  %6s  %9s  in %s other place%s\n", share_label(rest.bytes, all_bytes).text,
              size_label(rest.bytes).text, count_label(rest.blocks).text, plural(rest.blocks));
}
