/* Small string tests. A NULL text matches nothing, and a list ends with NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
    return text && !strncmp(text, prefix, strlen(prefix));
}

static inline bool contains(const char *text, const char *part)
{
    return text && strstr(text, part);
}

static inline bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static inline bool contains_any(const char *text, const char *const *parts)
{
    while (*parts && !contains(text, *parts))
        parts++;
    return *parts;
}

/* Here two NULLs are equal. */
static inline bool same_text(const char *one, const char *other)
{
    return one == other || (one && other && !strcmp(one, other));
}

static inline const char *file_name(const char *path)
{
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : path;
}

static inline uint64_t hash_text(const char *text)
{
    uint64_t hash = 14695981039346656037ULL;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 1099511628211ULL;
    return hash;
}
