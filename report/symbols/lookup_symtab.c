#include "report/symbols/lookup.h"

#include "report/symbols/elf_file.h"

#include <sys/mman.h>

/* Functions are chained by the page on which they start, which needs no sort. */
enum { PAGE = 4096, CHAINS = 1 << 14 };

/* A copy, since a mapping would fault once its file was cut short. */
struct symtab {
    const ElfW(Sym) * symbols;
    const char *names;
    size_t names_size, longest_function;
    uint32_t *next, first[CHAINS]; /* symbol 0 is never a function, and ends a chain */
};

const bool lookup_gives_lines = false;

static void chain_functions(struct symtab *table, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        const ElfW(Sym) *symbol = &table->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_name >= table->names_size)
            continue;
        uint32_t *first = &table->first[symbol->st_value / PAGE % CHAINS];
        table->next[i] = *first;
        *first = i;
        if (symbol->st_size > table->longest_function)
            table->longest_function = symbol->st_size;
    }
}

static struct symtab *read_table(const struct elf_file *file)
{
    ElfW(Shdr) symbols, names;
    if (!(elf_find_section(file, ".symtab", &symbols) ||
          elf_find_section(file, ".dynsym", &symbols)) ||
        !elf_section_at(file, symbols.sh_link, &names) || symbols.sh_size > UINT32_MAX ||
        names.sh_size > UINT32_MAX)
        return NULL;
    uint32_t count = (uint32_t)(symbols.sh_size / sizeof(ElfW(Sym)));
    size_t size =
        sizeof(struct symtab) + count * (sizeof(ElfW(Sym)) + sizeof(uint32_t)) + names.sh_size + 1;
    struct symtab *table =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return NULL;
    ElfW(Sym) *entries = (void *)(table + 1);
    table->next = (void *)(entries + count);
    char *text = (void *)(table->next + count);
    if (!elf_read(file, entries, count * sizeof *entries, symbols.sh_offset) ||
        !elf_read(file, text, names.sh_size, names.sh_offset)) {
        munmap(table, size);
        return NULL;
    }
    table->symbols = entries;
    table->names = text;
    table->names_size = names.sh_size;
    chain_functions(table, count);
    return table;
}

void *lookup_open(const char *path)
{
    struct elf_file file;
    if (!elf_open(&file, path))
        return NULL;
    struct symtab *table = read_table(&file);
    elf_close(&file);
    return table;
}

const char *lookup_code(const struct module *module, uintptr_t address, line_visitor *visit,
                        void *data)
{
    (void)visit;
    (void)data;
    const struct symtab *table = module->symbols;
    uintptr_t offset = address - module->bias;
    for (size_t back = 0; back <= table->longest_function / PAGE + 1 && back < CHAINS; back++)
        for (uint32_t i = table->first[(offset / PAGE - back) % CHAINS]; i; i = table->next[i])
            if (offset - table->symbols[i].st_value < table->symbols[i].st_size)
                return table->names + table->symbols[i].st_name;
    return NULL;
}
