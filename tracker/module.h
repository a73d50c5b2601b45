/* The program and its shared objects, remembered so that a frame can still be named after its
 * module is unloaded. Modules are never freed. Thread-safe. */
#ifndef TRACKER_MODULE_H
#define TRACKER_MODULE_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct module {
    struct module *next;
    uintptr_t bias; /* added to the file's addresses when it was loaded */
    bool is_program;
    _Atomic bool is_loaded;
    struct stat file; /* when first seen, to tell a file that has since been replaced */
    char build_id[41];
    char *loader_name;
    char *path;
    void *symbols; /* the report's, guarded by its lock */
};

/* The module that holds a code address; NULL for generated code, or when host memory is out. */
struct module *module_at(uintptr_t address);

/* The object's loaded segment that holds address, or NULL. */
const ElfW(Phdr) * segment_holding(const struct dl_phdr_info *info, uintptr_t address);

/* Counts the objects that came with the program, and so cannot be unloaded. For the constructor. */
void modules_note_startup(void);

/* That count, or 0 until then. */
unsigned modules_at_startup(void);

/* The loader's count of unloaded objects. */
unsigned long long modules_unload_count(void);

/* True, once, if a module that module_at has returned is no longer loaded. */
bool modules_any_gone(void);

#endif
