/* Includes no CUDA header, whose macros would rename the symbols. Only addresses are taken. */
#include "exports.h"

#include <string.h>

#define PLAIN(name, suffix, version) void name##suffix(void);
#define STREAMED(name, suffix, version, per_thread) \
    void name##suffix(void);                        \
    void name##suffix##per_thread(void);
#include "exports.def"
#undef PLAIN
#undef STREAMED

static const struct form {
    const char *name;
    int version;
    void (*legacy)(void);
    void (*per_thread)(void);
} forms[] = {
#define PLAIN(name, suffix, version) {#name, version, name##suffix, name##suffix},
#define STREAMED(name, suffix, version, per_thread) \
    {#name, version, name##suffix, name##suffix##per_thread},
#include "exports.def"
};

void *sim_exports_find(const char *name, int version, bool per_thread)
{
    const struct form *best = NULL;
    for (const struct form *form = forms; form < forms + sizeof forms / sizeof *forms; form++)
        if (form->version <= version && strcmp(form->name, name) == 0 &&
            (!best || form->version > best->version))
            best = form;
    if (!best)
        return NULL;
    return (void *)(per_thread ? best->per_thread : best->legacy);
}
