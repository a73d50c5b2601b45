#include "report/symbols/wrappers.h"

#include "report/io/strings.h"

enum { LEAST_CALLERS = 3, MAX_LEVELS = 12 };

static struct frame *own_frame(const struct resolved_stack *stack, unsigned level)
{
    for (unsigned i = 0; i < stack->count; i++)
        if (!stack->frames[i]->folded && !level--)
            return (struct frame *)stack->frames[i];
    return NULL;
}

/* Each instance of a template has a name of its own, and the same line. */
static bool same_place(const struct frame *one, const struct frame *other)
{
    return one && other &&
           (frame_equal(one, other) ||
            (one->line && one->line == other->line && same_text(one->file, other->file)));
}

/* The frame at this level of nine stacks in ten, or NULL. */
static const struct frame *common_frame(const struct resolved_stack *const *stacks, unsigned count,
                                        unsigned level)
{
    const struct frame *candidate = NULL;
    unsigned lead = 0, votes = 0, voters = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct frame *frame = own_frame(stacks[i], level);
        if (frame && !lead)
            candidate = frame;
        if (frame)
            lead += same_place(frame, candidate) ? 1 : -1;
    }
    for (unsigned i = 0; i < count; i++) {
        voters += own_frame(stacks[i], 0) != NULL;
        votes += same_place(own_frame(stacks[i], level), candidate);
    }
    return votes >= LEAST_CALLERS && 10 * votes >= 9 * voters ? candidate : NULL;
}

static bool has_many_callers(const struct resolved_stack *const *stacks, unsigned count,
                             unsigned level, const struct frame *wrapper)
{
    const struct frame *callers[LEAST_CALLERS];
    unsigned found = 0;
    for (unsigned i = 0; i < count && found < LEAST_CALLERS; i++) {
        const struct frame *caller = own_frame(stacks[i], level + 1);
        unsigned seen = 0;
        while (seen < found && !same_place(callers[seen], caller))
            seen++;
        if (caller && seen == found && same_place(own_frame(stacks[i], level), wrapper))
            callers[found++] = caller;
    }
    return found == LEAST_CALLERS;
}

/* A frame with a single caller is a step of the program's own, unless its name says otherwise. */
static bool sounds_like_allocator(const struct frame *frame)
{
    static const char *const words[] = {"lloc",   "Mem",          "mem", "uffer",
                                        "torage", "operator new", NULL};
    return !frame->short_name || contains_any(frame->short_name, words);
}

void wrappers_fold(const struct resolved_stack *const *stacks, unsigned count)
{
    const struct frame *common[MAX_LEVELS];
    unsigned levels = 0;
    for (bool parts = false; !parts; levels++) {
        const struct frame *frame =
            levels < MAX_LEVELS ? common_frame(stacks, count, levels) : NULL;
        if (!frame || frame->is_own)
            return;
        parts = has_many_callers(stacks, count, levels, frame);
        if (!parts && !sounds_like_allocator(frame))
            return;
        common[levels] = frame;
    }
    for (unsigned i = 0; i < count; i++)
        for (unsigned at = 0; at < stacks[i]->count; at++)
            for (unsigned level = 0; level < levels; level++) {
                struct frame *frame = (struct frame *)stacks[i]->frames[at];
                if (!frame->folded && same_place(frame, common[level]))
                    frame->folded = frame->is_wrapper = true;
            }
}
