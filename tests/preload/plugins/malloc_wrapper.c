/* A plain wrapper of malloc, which finds the real one at its first call. It also makes the loader
 * act as one from before glibc 2.34: a look-up of that version fails, and allocates a message. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

void *malloc(size_t size)
{
    static void *(*volatile next)(size_t);
    if (!next)
        next = dlsym(RTLD_NEXT, "malloc");
    return next(size);
}

/* Searches libc's table of symbols, since this file hides the function that would. The linker puts
 * their names right after it. */
static void *find_in(const struct link_map *object, const char *name)
{
    const ElfW(Sym) *symbol = NULL;
    const char *names = NULL;
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag; entry++)
        if (entry->d_tag == DT_SYMTAB)
            symbol = (const void *)entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr;
    for (; symbol && names && (const char *)(symbol + 1) <= names; symbol++)
        if (symbol->st_shndx && !strcmp(names + symbol->st_name, name))
            return (void *)(object->l_addr + symbol->st_value);
    return NULL;
}

void *dlvsym(void *handle, const char *name, const char *version)
{
    (void)handle;
    if (!strcmp(version, "GLIBC_2.34")) {
        void *volatile message = malloc(1);
        free(message);
        return NULL;
    }
    void *found = NULL;
    for (const struct link_map *object = _r_debug.r_map; object && !found; object = object->l_next)
        if (strstr(object->l_name, "/libc.so") || strstr(object->l_name, "/libdl.so"))
            found = find_in(object, name);
    return found;
}
