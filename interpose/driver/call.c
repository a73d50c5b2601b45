#include "interpose/driver/call.h"

#include "tracker/kind.h" /* for the rows */

const struct hook hooks[HOOK_COUNT] = {
#define HOOK(suffix, words, handler, ...) \
    {.name = "cu" #suffix, .id = HOOK_##suffix, .arity = (words), __VA_ARGS__},
#include "interpose/driver/calls.def"
};
