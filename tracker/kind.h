/* The kinds of memory, and the spaces in which they add up to one peak. */
#ifndef TRACKER_KIND_H
#define TRACKER_KIND_H

enum kind {
    KIND_DEVICE,
    KIND_MANAGED,
    KIND_PINNED,
    KIND_ASYNC,
    KIND_VMM,
    KIND_ARRAY,
    KIND_GL,
    KIND_COUNT
};

enum space { SPACE_GPU, SPACE_MANAGED, SPACE_PINNED, SPACE_GL, SPACE_COUNT };

enum { MAX_DEVICES = 64 };

static inline enum space space_of(enum kind kind)
{
    static const enum space spaces[KIND_COUNT] = {
        [KIND_MANAGED] = SPACE_MANAGED, [KIND_PINNED] = SPACE_PINNED, [KIND_GL] = SPACE_GL};
    return spaces[kind];
}

static inline const char *kind_name(enum kind kind)
{
    static const char *const names[KIND_COUNT] = {"device", "managed", "pinned", "async",
                                                  "vmm",    "array",   "gl"};
    return names[kind];
}

static inline const char *space_name(enum space space)
{
    static const char *const names[SPACE_COUNT] = {"gpu", "managed", "pinned", "gl"};
    return names[space];
}

#endif
