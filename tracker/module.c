#include "tracker/module.h"

#include <elf.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static struct module *_Atomic modules;
static atomic_uint startup_objects;
static atomic_bool any_unloadable;

struct search {
    uintptr_t address;
    unsigned index;
    struct module seen;
};

const ElfW(Phdr) * segment_holding(const struct dl_phdr_info *info, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_LOAD &&
            address - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    return NULL;
}

static void read_build_id(const char *notes, size_t size, size_t alignment, struct module *module)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t start = (at + sizeof *note + note->n_namesz + alignment - 1) & ~(alignment - 1);
        if (start + note->n_descsz > size)
            return;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4))
            for (size_t i = 0; i < note->n_descsz && 2 * i + 2 < sizeof module->build_id; i++) {
                module->build_id[2 * i] = "0123456789abcdef"[notes[start + i] >> 4 & 15];
                module->build_id[2 * i + 1] = "0123456789abcdef"[notes[start + i] & 15];
            }
        at = (start + note->n_descsz + alignment - 1) & ~(alignment - 1);
    }
}

static void identify(const struct dl_phdr_info *info, struct module *seen)
{
    seen->bias = info->dlpi_addr;
    seen->loader_name = (char *)info->dlpi_name;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            read_build_id((const char *)(info->dlpi_addr + segment->p_vaddr), segment->p_memsz,
                          segment->p_align == 8 ? 8 : 4, seen);
    }
}

static bool is_same(const struct module *one, const struct module *other)
{
    return one->bias == other->bias && !strcmp(one->build_id, other->build_id) &&
           !strcmp(one->loader_name, other->loader_name);
}

static int visit(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    search->index++;
    if (!segment_holding(info, search->address))
        return 0;
    identify(info, &search->seen);
    return 1;
}

static struct module *remember(const struct module *seen)
{
    struct module *module = malloc(sizeof *module);
    if (!module)
        return NULL;
    *module = *seen;
    module->is_program = !seen->loader_name[0];
    const char *file = module->is_program ? "/proc/self/exe" : seen->loader_name;
    module->loader_name = strdup(seen->loader_name);
    /* An absolute path still works after the program changes directory. */
    module->path = realpath(file, NULL);
    if (!module->path)
        module->path = strdup(file);
    if (!module->loader_name || !module->path) {
        free(module->loader_name);
        free(module->path);
        free(module);
        return NULL;
    }
    (void)stat(file, &module->file);
    module->next = modules;
    while (!atomic_compare_exchange_weak(&modules, &module->next, module))
        ;
    return module;
}

struct module *module_at(uintptr_t address)
{
    struct search search = {.address = address};
    if (!dl_iterate_phdr(visit, &search))
        return NULL;
    if (search.index > startup_objects)
        any_unloadable = true;
    /* The address is on the calling thread's stack, so its module cannot be unloaded now. */
    struct module *module = modules;
    while (module && !is_same(module, &search.seen))
        module = module->next;
    if (module || (module = remember(&search.seen)))
        module->is_loaded = true;
    return module;
}

static int count_object(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)info;
    (void)size;
    ++*(unsigned *)count;
    return 0;
}

void modules_note_startup(void)
{
    unsigned count = 0;
    dl_iterate_phdr(count_object, &count);
    startup_objects = count;
}

unsigned modules_at_startup(void)
{
    return startup_objects;
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *unloads)
{
    (void)size;
    *(unsigned long long *)unloads = info->dlpi_subs;
    return 1;
}

unsigned long long modules_unload_count(void)
{
    unsigned long long unloads = 0;
    dl_iterate_phdr(read_unloads, &unloads);
    return unloads;
}

static int find_module(struct dl_phdr_info *info, size_t size, void *data)
{
    (void)size;
    const struct module *module = data;
    if (info->dlpi_addr != module->bias)
        return 0;
    struct module seen = {0};
    identify(info, &seen);
    return is_same(module, &seen);
}

__attribute__((noinline)) static bool find_gone(void)
{
    static _Atomic unsigned long long checked_unloads;
    unsigned long long unloads = modules_unload_count();
    bool any_gone = false;
    if (unloads == checked_unloads)
        return false;
    for (struct module *module = modules; module; module = module->next)
        if (module->is_loaded && !dl_iterate_phdr(find_module, module))
            any_gone |= atomic_exchange(&module->is_loaded, false);
    checked_unloads = unloads;
    return any_gone;
}

bool modules_any_gone(void)
{
    return atomic_load_explicit(&any_unloadable, memory_order_relaxed) && find_gone();
}
