#include "tracker/stacks/module.h"

#include "tracker/stacks/guard.h"

#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

_Atomic uint64_t modules_state = MODULES_GENERATION_STEP;

static struct module *known;
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

/* The loaded ones, in a list that needs no lock: an entry is emptied and reused, never removed. */
static struct entry {
    struct entry *next;
    struct module *_Atomic module;
} * _Atomic loaded;

static atomic_uint startup_objects;
static atomic_bool sees_closes;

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
        if (segment->p_type == PT_LOAD) {
            if (!seen->high)
                seen->low = info->dlpi_addr + segment->p_vaddr;
            seen->high = info->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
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

static struct module *create(const struct module *seen)
{
    const char *file = seen->loader_name[0] ? seen->loader_name : "/proc/self/exe";
    if (!seen->loader_name[0] && access(file, F_OK))
        file = (const char *)getauxval(AT_EXECFN);
    /* An absolute path still works after the program changes directory. */
    char *resolved = realpath(file, NULL);
    struct stat status = {0};
    (void)stat(file, &status);
    /* The key is a text that tells a rebuilt file from the old one. The two names follow it. */
    char *key;
    int length = asprintf(&key, "%jx %s %ju %jd %jd.%ld%c%s%c%s", (uintmax_t)seen->bias,
                          seen->build_id, (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                          (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, 0,
                          seen->loader_name, 0, resolved ? resolved : file);
    free(resolved);
    if (length < 0)
        return NULL;
    struct module *module = malloc(sizeof *module + (size_t)length + 1);
    if (module) {
        *module = *seen;
        module->is_program = !seen->loader_name[0];
        module->file = status;
        module->loader_name = strchr(memcpy(module + 1, key, (size_t)length + 1), 0) + 1;
        module->path = strchr(module->loader_name, 0) + 1;
    }
    free(key);
    return module;
}

static struct module *remember(const struct module *seen)
{
    struct module *fresh = create(seen), *module;
    if (!fresh)
        return NULL;
    const char *key = (const char *)(fresh + 1);
    size_t length = (size_t)(strchr(fresh->path, 0) - key);
    pthread_mutex_lock(&known_lock);
    HASH_FIND(hh, known, key, length, module);
    if (!module) {
        HASH_ADD_KEYPTR(hh, known, key, length, fresh);
        module = fresh->hh.tbl ? fresh : NULL;
    }
    pthread_mutex_unlock(&known_lock);
    if (module != fresh)
        free(fresh);
    return module;
}

static bool list_as_loaded(struct module *module)
{
    for (struct entry *entry = loaded; entry; entry = entry->next)
        if (atomic_compare_exchange_strong(&entry->module, &(struct module *){NULL}, module))
            return true;
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    atomic_init(&entry->module, module);
    entry->next = loaded;
    while (!atomic_compare_exchange_weak(&loaded, &entry->next, entry))
        ;
    return true;
}

struct module *module_at(uintptr_t address)
{
    static atomic_bool always_asks;
    for (struct entry *entry = loaded; entry; entry = entry->next) {
        struct module *module = entry->module;
        if (module && address >= module->low && address < module->high)
            return module;
    }
    struct search search = {.address = address};
    if (!dl_iterate_phdr(visit, &search))
        return NULL;
    /* A library that was loaded after libc is not given the program's calls of dlclose. */
    if (startup_objects && search.index > startup_objects && !sees_closes &&
        !atomic_exchange(&always_asks, true))
        modules_state++;
    /* The calling thread is using the address, so its module cannot be unloaded now. */
    struct module *module = remember(&search.seen);
    return module && list_as_loaded(module) ? module : NULL;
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

static void drop_unloaded(void)
{
    static _Atomic unsigned long long checked_unloads;
    unsigned long long unloads = 0;
    dl_iterate_phdr(read_unloads, &unloads);
    if (unloads == checked_unloads)
        return;
    for (struct entry *entry = loaded; entry; entry = entry->next) {
        struct module *module = entry->module;
        if (!module || dl_iterate_phdr(find_module, module))
            continue;
        /* Before, for a thread that finds the entry empty; after, for one that has just used it. */
        modules_state += MODULES_GENERATION_STEP;
        atomic_compare_exchange_strong(&entry->module, &module, NULL);
        modules_state += MODULES_GENERATION_STEP;
    }
    checked_unloads = unloads;
}

__attribute__((noinline, cold)) uint64_t modules_check(void)
{
    if (loaded) {
        guard_enter();
        drop_unloaded();
        guard_leave();
    }
    return modules_state / MODULES_GENERATION_STEP * MODULES_GENERATION_STEP;
}

/* Another thread may load new code at the freed addresses before dlclose has returned. */
void modules_begin_close(void)
{
    sees_closes = true;
    modules_state++;
}

_Atomic uint64_t modules_closes;

void modules_end_close(void)
{
    modules_closes++;
    modules_check();
    modules_state--;
}
