/* A raw stack as the user should read it: without this library, the CUDA runtime, the C start-up
 * code or the Python interpreter. The report's lock guards it, and results live in scratch memory.
 */
#pragma once

#include "report/symbols/symbols.h"
#include "tracker/stacks/stack.h"

struct resolved_stack {
    unsigned count;
    const struct frame **frames; /* innermost first */
};

/* depth is the most native calls to keep. A NULL stack gives no frames. */
struct resolved_stack resolve_stack(const struct stack *stack, unsigned depth);

/* Stacks are equal if they name the same lines, though loop unrolling gave them other addresses. */
bool resolved_equal(const struct resolved_stack *one, const struct resolved_stack *other);
unsigned resolved_hash(const struct resolved_stack *resolved);

/* The index of the frame to show first: the user's, or failing that the most telling one. */
unsigned resolved_lead(const struct resolved_stack *resolved);

/* That frame alone, and the first most of the user's. Both give the whole of a stack with no names.
 */
struct resolved_stack resolved_telling_part(const struct resolved_stack *resolved);
struct resolved_stack resolved_own_part(const struct resolved_stack *resolved, unsigned most);

/* The user's frames, the call that the first of them made, and the innermost frame. */
struct resolved_stack resolved_outline(const struct resolved_stack *resolved);

bool frame_equal(const struct frame *one, const struct frame *other);
