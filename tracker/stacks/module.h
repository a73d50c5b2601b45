/* The program and its shared objects, remembered so that a frame can still be named after its
 * module is unloaded. Modules are never freed, and one that is loaded again at the same address
 * gets its old record. Thread-safe. */
#pragma once

#include "tracker/hash.h"

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct module {
    UT_hash_handle hh;
    uintptr_t low, high; /* its segments lie between these */
    uintptr_t bias;      /* added to the file's addresses when it was loaded */
    bool is_program;
    struct stat file; /* when first seen, to tell a file that has since been replaced */
    char build_id[41];
    char *loader_name;
    char *path;
    void *symbols; /* the report's, guarded by its lock */
};

/* The module that holds a code address; NULL for generated code, or when host memory is out.
 * Call it inside a guard, after modules_check. */
struct module *module_at(uintptr_t address);

/* The object's loaded segment that holds address, or NULL. */
const ElfW(Phdr) * segment_holding(const struct dl_phdr_info *info, uintptr_t address);

/* Counts the objects that came with the program, and so cannot be unloaded. For the constructor. */
void modules_note_startup(void);

/* That count, or 0 until then. */
unsigned modules_at_startup(void);

/* A number that changes when a module that module_at has returned is unloaded. Whatever was learnt
 * about code addresses holds only within one generation. This asks the loader. */
uint64_t modules_check(void);

/* The generation, plus the number of reasons to doubt it. */
extern _Atomic uint64_t modules_state;
enum { MODULES_GENERATION_STEP = 1 << 24 };

/* The same as modules_check, and as a rule with one load. */
static inline uint64_t modules_generation(void)
{
    uint64_t state = atomic_load_explicit(&modules_state, memory_order_acquire);
    return __builtin_expect(state % MODULES_GENERATION_STEP != 0, 0) ? modules_check() : state;
}

/* Around each dlclose. Until the first, it is assumed that they pass unseen. */
void modules_begin_close(void);
void modules_end_close(void);

/* How many have ended. */
extern _Atomic uint64_t modules_closes;
