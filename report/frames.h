/* A raw stack as the user should read it: without this library, the CUDA runtime, the C start-up
 * code or the Python interpreter. The report's lock guards it, and results live in the arena. */
#ifndef REPORT_FRAMES_H
#define REPORT_FRAMES_H

#include "report/symbols.h"
#include "tracker/stack.h"

struct chain {
    unsigned count;
    const struct frame **frames; /* innermost first */
};

/* depth is the most native calls to keep. A NULL stack gives an empty chain. */
struct chain chain_of(const struct stack *stack, unsigned depth);

/* Chains are equal if they name the same lines, though loop unrolling gave them other addresses. */
bool chain_equal(const struct chain *one, const struct chain *other);
unsigned chain_hash(const struct chain *chain);

/* The index of the frame to show first: the user's, or failing that the most telling one. */
unsigned chain_lead(const struct chain *chain);

/* The file name of the frame's module, or NULL. */
const char *frame_library(const struct frame *frame);

#endif
