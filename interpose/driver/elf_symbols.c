#include "interpose/driver/elf_symbols.h"

#include "interpose/driver/loader.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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
    bool has_begun;
    void *found;
};

static int visit(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    void *function = object_find(object, search->name);
    if (loader_is_ours(function))
        search->has_begun = true;
    else if (search->has_begun)
        search->found = function;
    return search->found != NULL;
}

static void *search_objects(struct search search)
{
    dl_iterate_phdr(visit, &search);
    return search.found;
}

void *objects_find(const char *name)
{
    return search_objects((struct search){name, true, NULL});
}

void *objects_find_next(const char *name)
{
    return search_objects((struct search){name, false, NULL});
}

static bool is_read_only(const struct dl_phdr_info *object, uintptr_t page, uintptr_t page_size)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            return page >= (start & -page_size) && page < ((start + segment->p_memsz) & -page_size);
    }
    return false;
}

static bool store(const struct dl_phdr_info *object, void **slot, void *value)
{
    if (!value || *slot == value)
        return true;
    uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)slot & -size;
    bool unprotects = is_read_only(object, page, size);
    if (unprotects && mprotect((void *)page, size, PROT_READ | PROT_WRITE))
        return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    return !unprotects || !mprotect((void *)page, size, PROT_READ);
}

/* Whether the relocation stores a symbol's address as it is. */
static bool is_address(const ElfW(Rela) * relocation)
{
    unsigned type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
    bool is_whole = type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#else
    bool is_whole =
        type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#endif
    return is_whole && !relocation->r_addend;
}

bool object_replace_references(const struct dl_phdr_info *object, bool to_own,
                               void *(*replace)(const char *name, void *data), void *data)
{
    static const long tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    const ElfW(Sym) *symbols = find_table(object, DT_SYMTAB);
    const char *strings = find_table(object, DT_STRTAB);
    bool is_done = true;
    for (size_t table = 0; symbols && strings && table < sizeof tables / sizeof *tables; table++) {
        const ElfW(Rela) *relocations = find_table(object, tables[table][0]);
        const ElfW(Dyn) *size = relocations ? find_entry(object, tables[table][1], 0) : NULL;
        for (size_t i = 0; size && i < size->d_un.d_val / sizeof *relocations; i++) {
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
            if (is_address(&relocations[i]) && (symbol->st_shndx != SHN_UNDEF) == to_own)
                is_done &= store(object, (void **)(object->dlpi_addr + relocations[i].r_offset),
                                 replace(strings + symbol->st_name, data));
        }
    }
    return is_done;
}

/* The object may have put guard pages among its data. The kernel reads the word, and wakes nobody.
 */
static bool is_readable(uintptr_t word)
{
    return !syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) || errno == EAGAIN;
}

bool object_replace_pointers(const struct dl_phdr_info *object,
                             void *(*replace)(void *value, void *data), void *data)
{
    uintptr_t page_size = (uintptr_t)getpagesize();
    bool is_done = true;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        for (uintptr_t page = start & -page_size; page < end; page += page_size) {
            void **slot = (void **)page, **last = (void **)(page + page_size);
            for (slot = is_readable(page) ? slot : last; slot < last; slot++)
                is_done &= store(object, slot, replace(*slot, data));
        }
    }
    return is_done;
}
