/* Symbol look-up in the dynamic tables of loaded objects. */
#include "interpose/loader.h"

#include <string.h>

static const ElfW(Dyn) * find_entry(const struct dl_phdr_info *object, long tag, unsigned index)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag && index-- == 0)
                return entry;
    }
    return NULL;
}

static const void *find_table(const struct dl_phdr_info *object, long tag)
{
    const ElfW(Dyn) *entry = find_entry(object, tag, 0);
    if (!entry)
        return NULL;
    /* glibc relocates these entries, unless the section is read-only as the vDSO's is. */
    uintptr_t address = entry->d_un.d_ptr;
    return (const void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
}

static const char *find_string(const struct dl_phdr_info *object, long tag, unsigned index)
{
    const ElfW(Dyn) *entry = find_entry(object, tag, index);
    const char *strings = find_table(object, DT_STRTAB);
    return entry && strings ? strings + entry->d_un.d_val : NULL;
}

const char *object_soname(const struct dl_phdr_info *object)
{
    const char *name = find_string(object, DT_SONAME, 0);
    return name ? name : "";
}

const char *object_needed(const struct dl_phdr_info *object, unsigned index)
{
    return find_string(object, DT_NEEDED, index);
}

/* The symbols from *first to just before *end may have this name. */
static void narrow_by_hash(const uint32_t *table, const char *name, uint32_t *first, uint32_t *end)
{
    uint32_t hash = 5381, buckets = table[0], skipped = table[1];
    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    const uint32_t *heads = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    *first = *end = buckets ? heads[hash % buckets] : 0;
    while (*first && !(heads[buckets + (*end)++ - skipped] & 1))
        ;
}

void *object_find(const struct dl_phdr_info *object, const char *name)
{
    const ElfW(Sym) *symbols = find_table(object, DT_SYMTAB);
    const char *strings = find_table(object, DT_STRTAB);
    const uint32_t *gnu_hash = find_table(object, DT_GNU_HASH);
    const uint32_t *old_hash = gnu_hash ? NULL : find_table(object, DT_HASH);
    uint32_t first = 0, end = old_hash ? old_hash[1] : 0;
    if (gnu_hash)
        narrow_by_hash(gnu_hash, name, &first, &end);
    for (uint32_t i = first; symbols && strings && i < end; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            !strcmp(strings + symbols[i].st_name, name))
            return (void *)(object->dlpi_addr + symbols[i].st_value);
    return NULL;
}

struct search {
    const char *name;
    void *found;
};

static int visit(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    void *function = object_find(object, search->name);
    search->found = loader_is_ours(function) ? NULL : function;
    return search->found != NULL;
}

void *objects_find(const char *name)
{
    struct search search = {name, NULL};
    dl_iterate_phdr(visit, &search);
    return search.found;
}
