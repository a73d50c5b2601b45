/* Leaks that the user has accepted, in LeakSanitizer's syntax. */
#pragma once

#include "report/symbols/frames.h"
#include "tracker/kind.h"

#include <stdio.h>

struct suppression {
    struct suppression *next;
    char pattern[];
};

typedef void suppression_complaint(void *self, uint64_t line, const char *problem);

/* Returns the good lines, in order, and complains of each bad one. Each is a malloc block. */
struct suppression *suppressions_read(FILE *file, suppression_complaint *complain, void *self);

/* The first pattern that matches a function, file or module of the stack, or NULL. */
const char *suppressions_match(const struct suppression *list,
                               const struct resolved_stack *resolved);

/* The first pattern that is the whole name of a call that makes this kind, or NULL. The stacks
 * leave those calls out. */
const char *suppressions_match_call(const struct suppression *list, enum kind kind);
