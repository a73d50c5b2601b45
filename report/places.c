#include "report/places.h"

#include "report/arena.h"
#include "report/digest.h"
#include "report/strings.h"

#include <utlist.h>

enum { WIDEST_NAME = 44 };

struct label space_label(enum space space, int device)
{
    static const char *const names[SPACE_COUNT] = {"GPU", "managed", "pinned", "GL"};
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
static const char *entry_of(const struct chain *chain, unsigned lead)
{
    if (lead == 0 || chain->frames[lead]->folded)
        return NULL;
    const struct frame *entry = chain->frames[lead - 1];
    /* What Python calls into has a generated name, or none. */
    if (!chain->frames[lead]->module && (entry->module || starts_with(entry->short_name, "_")))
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

static void put_lead(struct writer *out, const struct chain *chain, int width)
{
    unsigned lead = chain_lead(chain);
    put_frame(out, chain->frames[lead], width);
    const char *entry = entry_of(chain, lead);
    if (!entry)
        return;
    const char *name = arena_copy(entry, without_constructor(entry));
    print(out, " (through %s)", name ? name : entry);
}

void places_put_chain(struct writer *out, const struct chain *chain, unsigned most)
{
    if (!chain->count)
        return;
    unsigned lead = chain_lead(chain), end = lead, shown = 0;
    bool all_folded = chain->frames[lead]->folded;
    int width = 0;
    for (; end < chain->count && shown < most; end++)
        if (all_folded || !chain->frames[end]->folded) {
            width = widened(width, chain->frames[end]);
            shown++;
        }
    for (unsigned i = lead; i < end; i++) {
        if (!all_folded && chain->frames[i]->folded)
            continue;
        put(out, "    ");
        if (i == lead)
            put_lead(out, chain, width);
        else
            put_frame(out, chain->frames[i], width);
        put(out, "\n");
    }
}

/* A stripped program's first frames are the runtime's, and the same for every site. */
static struct chain telling_part(const struct site_row *site)
{
    const struct chain *chain = &site->chain;
    unsigned lead = chain_lead(chain);
    if (!chain->count || !chain->frames[lead]->function)
        return *chain;
    return (struct chain){1, chain->frames + lead};
}

static bool same_place(const struct site_row *one, const struct site_row *other)
{
    struct chain one_part = telling_part(one), other_part = telling_part(other);
    return one->origin.scope == other->origin.scope && same_text(one->excuse, other->excuse) &&
           site_is_in(one, space_of(other->origin.kind), other->origin.device) &&
           chain_equal(&one_part, &other_part);
}

static int by_bytes(const struct place *one, const struct place *other)
{
    return larger_first(one->amount.bytes, other->amount.bytes);
}

static int by_blocks(const struct place *one, const struct place *other)
{
    return larger_first(one->amount.blocks, other->amount.blocks);
}

struct place *places_group(const struct site_row *rows, enum space space, int device, bool by_count)
{
    size_t count = 1;
    for (const struct site_row *row = rows; row; row = row->next)
        count += space == SPACE_COUNT || site_is_in(row, space, device);
    struct place **buckets = arena_take(count * sizeof *buckets), *places = NULL, **end = &places;
    if (!buckets)
        return NULL;
    for (; rows; rows = rows->next) {
        if (space != SPACE_COUNT && !site_is_in(rows, space, device))
            continue;
        struct chain part = telling_part(rows);
        struct place **link = &buckets[site_hash(&part, &rows->origin) % count];
        while (*link && !same_place((*link)->site, rows))
            link = &(*link)->next_alike;
        if (!*link) {
            if (!(*link = arena_take(sizeof **link)))
                break;
            (*link)->site = rows;
            *end = *link;
            end = &(*link)->next;
        }
        (*link)->amount.bytes += rows->amount.bytes;
        (*link)->amount.blocks += rows->amount.blocks;
    }
    int (*compare)(const struct place *, const struct place *) = by_count ? by_blocks : by_bytes;
    LL_SORT(places, compare);
    return places;
}

int places_width(const struct place *places, unsigned most)
{
    int width = 0;
    for (; places && most; places = places->next, most--) {
        const struct chain *chain = &places->site->chain;
        if (chain->count)
            width = widened(width, chain->frames[chain_lead(chain)]);
    }
    return width;
}

void places_put_line(struct writer *out, const struct place *place, int width)
{
    const struct site_row *site = place->site;
    if (site->chain.count)
        put_lead(out, &site->chain, width);
    else
        put(out, "(no stack)");
    struct chain part = telling_part(site);
    for (unsigned i = chain_lead(&part) + 1, more = 3; i < part.count && more; i++, more--)
        print(out, " < 0x%lx", part.frames[i]->offset);
    if (site->origin.scope)
        print(out, " [%s]", site->origin.scope);
    put(out, "\n");
}

void places_put_shares(struct writer *out, const struct place *places, uint64_t all_bytes,
                       unsigned most)
{
    int width = places_width(places, most + 1);
    struct amount rest = {0};
    for (unsigned shown = 0; places; places = places->next, shown++) {
        /* A last line might as well name its place. */
        if (shown >= most && (rest.blocks || places->next)) {
            rest.bytes += places->amount.bytes;
            rest.blocks++;
            continue;
        }
        print(out, "  %6s  %9s  ", share_label(places->amount.bytes, all_bytes).text,
              size_label(places->amount.bytes).text);
        places_put_line(out, places, width);
    }
    if (rest.blocks)
        print(out, "  %6s  %9s  in %s other place%s\n", share_label(rest.bytes, all_bytes).text,
              size_label(rest.bytes).text, count_label(rest.blocks).text, plural(rest.blocks));
}
