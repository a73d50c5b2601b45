#include "report/symbols/symbols.h"

#include "report/io/scratch.h"
#include "report/io/strings.h"
#include "report/symbols/elf_file.h"
#include "report/symbols/lookup.h"
#include "report/symbols/names.h"

enum { BUCKETS = 16381, LONGEST_FUNCTION = 2048, LONGEST_SHORT_NAME = 256, LARGE_FILE = 16 << 20 };

struct resolved {
    struct resolved *next;
    struct frame frame;
};

static struct resolved *buckets[BUCKETS];
static bool is_in_haste, has_skipped;

void symbols_begin_haste(void)
{
    is_in_haste = true;
    has_skipped = false;
}

bool symbols_end_haste(void)
{
    is_in_haste = false;
    return has_skipped;
}

/* A file that was rebuilt during the run would give wrong lines. */
static bool is_unchanged(const char *path, const struct stat *then)
{
    struct stat now;
    return !stat(path, &now) && now.st_ino == then->st_ino && now.st_size == then->st_size &&
           now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static bool open_symbols(struct module *module)
{
    if (module->symbols)
        return true;
    if (is_in_haste && module->file.st_size > LARGE_FILE) {
        has_skipped = true;
        return false;
    }
    const char *path = module->path;
    if (module->is_program && !is_unchanged(path, &module->file))
        path = "/proc/self/exe";
    if (is_unchanged(path, &module->file))
        module->symbols = lookup_open(path);
    return module->symbols;
}

static void set_function(struct frame *frame, const char *symbol)
{
    char short_name[LONGEST_SHORT_NAME];
    const char *name = name_demangle(symbol);
    name_shorten(name, short_name, sizeof short_name);
    frame->function = scratch_copy(name, strnlen(name, LONGEST_FUNCTION));
    /* Debug information gives no more for a lambda that was inlined. */
    if (!strcmp(short_name, "operator()"))
        strcpy(short_name, "{lambda}"); // NOLINT(clang-analyzer-security.*): it is shorter
    frame->short_name =
        *short_name ? scratch_copy(short_name, strlen(short_name)) : frame->function;
}

static int add_line(void *data, uintptr_t address, const char *file, int line, const char *symbol)
{
    (void)address;
    struct frame **last = data, *frame = *last;
    if (frame->file || frame->function) {
        frame = scratch_take(sizeof *frame);
        if (!frame)
            return 1;
        *frame = (struct frame){.module = (*last)->module, .offset = (*last)->offset};
        *last = (*last)->outer = frame;
    }
    frame->file = file ? scratch_copy(file, strlen(file)) : NULL;
    frame->line = line;
    if (symbol)
        set_function(frame, symbol);
    return 0;
}

static void describe(struct module *module, uintptr_t address, struct frame *frame)
{
    if (!open_symbols(module))
        return;
    const char *symbol = lookup_code(module, address, add_line, &frame);
    /* Debug information gives a local C++ function its bare name; the symbol is qualified. */
    if (symbol && (!frame->function ||
                   (starts_with(symbol, "_Z") && (!contains(frame->function, "(") ||
                                                  starts_with(frame->function, "operator()")))))
        set_function(frame, symbol);
}

struct frame *symbols_resolve(struct module *module, uintptr_t return_address)
{
    uintptr_t address = return_address - 1, offset = address - (module ? module->bias : 0);
    struct resolved **bucket = &buckets[address % BUCKETS], *known = *bucket;
    for (; known; known = known->next)
        if (known->frame.module == module && known->frame.offset == offset)
            return &known->frame;
    known = scratch_take(sizeof *known);
    if (!known)
        return NULL;
    *known = (struct resolved){*bucket, {.module = module, .offset = offset}};
    *bucket = known;
    if (module)
        describe(module, address, &known->frame);
    return &known->frame;
}

struct frame *symbols_python_frame(const struct python_frame *python)
{
    uint64_t mixed = (uint64_t)python->line;
    for (const char *letter = python->function; letter && *letter; letter++)
        mixed = mixed * 31 + (unsigned char)*letter;
    struct resolved **bucket = &buckets[hash_word(mixed) % BUCKETS], *known = *bucket;
    for (; known; known = known->next)
        if (!known->frame.module && known->frame.line == python->line &&
            same_text(known->frame.function, python->function) &&
            same_text(known->frame.file, python->file))
            return &known->frame;
    known = scratch_take(sizeof *known);
    if (!known)
        return NULL;
    *known = (struct resolved){*bucket,
                               {.function = python->function,
                                .short_name = python->function,
                                .file = python->file,
                                .line = python->line}};
    *bucket = known;
    return &known->frame;
}

bool symbols_are_unreadable(const struct module *module)
{
    enum { ZSTD = 2 };
    struct elf_file file;
    ElfW(Shdr) section;
    uint32_t first_word;
    if (!elf_open(&file, module->path))
        return false;
    bool is_found = elf_find_section(&file, ".debug_info", &section) &&
                    elf_read(&file, &first_word, sizeof first_word, section.sh_offset);
    elf_close(&file);
    /* The word is the kind of compression, or a unit's length, where all ones mean 64 bits. */
    return is_found && first_word == (section.sh_flags & SHF_COMPRESSED ? ZSTD : UINT32_MAX);
}

void symbols_forget(void)
{
    memset(buckets, 0, sizeof buckets);
}
