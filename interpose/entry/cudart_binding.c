#include "interpose/entry/cudart_binding.h"

#include "interpose/driver/elf_symbols.h"
#include "interpose/driver/loader.h"
#include "report/io/strings.h"
#include "tracker/stacks/guard.h"
#include "tracker/stacks/module.h"

#include <errno.h>
#include <stdatomic.h>

static const char *const names[RUNTIME_CALL_COUNT] = {
#define RUNTIME_NAME(name) #name,
    RUNTIME_CALLS(RUNTIME_NAME) "cudaGetDevice"};

enum { MAX_BINDINGS = 256 };

/* One calling object's functions. A binding is rewritten in place, under a sequence lock. */
static struct binding {
    atomic_uint sequence; /* odd during a write */
    _Atomic uint64_t generation;
    _Atomic uintptr_t low, size;
    void *_Atomic functions[RUNTIME_CALL_COUNT];
} bindings[MAX_BINDINGS];

/* A definition's claim, weakest first. */
enum claim { CLAIM_NONE, CLAIM_LOADED, CLAIM_NEEDED, CLAIM_INTERPOSES };

struct search {
    uintptr_t caller;
    struct dl_phdr_info caller_object;
    unsigned index;
    bool is_past_us;
    enum claim claims[RUNTIME_CALL_COUNT];
    uintptr_t low, size;
    void *functions[RUNTIME_CALL_COUNT];
};

bool runtime_exports(const char *name)
{
    for (int call = 0; call < RUNTIME_EXPORT_COUNT; call++)
        if (!strcmp(name, names[call]))
            return true;
    return false;
}

/* Before our constructor has run, every object is one that came with the program. */
static bool came_with_program(unsigned index)
{
    return !modules_at_startup() || index < modules_at_startup();
}

static int find_caller(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    const ElfW(Phdr) *segment = segment_holding(object, search->caller);
    if (segment) {
        search->caller_object = *object;
        search->low = object->dlpi_addr + segment->p_vaddr;
        search->size = segment->p_memsz;
    }
    return segment != NULL;
}

static enum claim claim_of(const struct search *search, const struct dl_phdr_info *object)
{
    const char *soname = object_soname(object), *needed;
    bool is_runtime = starts_with(soname, "libcudart");
    if (!is_runtime && came_with_program(search->index))
        return search->is_past_us ? CLAIM_INTERPOSES : CLAIM_NONE;
    for (unsigned i = 0; (needed = object_needed(&search->caller_object, i)); i++)
        if (!strcmp(needed, soname) || !strcmp(needed, file_name(object->dlpi_name)))
            return CLAIM_NEEDED;
    return object->dlpi_phdr == search->caller_object.dlpi_phdr ? CLAIM_NEEDED : CLAIM_LOADED;
}

static int find_functions(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    for (int call = 0; call < RUNTIME_CALL_COUNT; call++) {
        void *function = object_find(object, names[call]);
        if (loader_is_ours(function)) {
            search->is_past_us = true;
            break;
        }
        enum claim claim = function ? claim_of(search, object) : CLAIM_NONE;
        if (claim > search->claims[call]) {
            search->claims[call] = claim;
            search->functions[call] = function;
        }
    }
    search->index++;
    return 0;
}

/* The caller's old binding, or the first that is out of date, or each in turn. */
static struct binding *binding_to_replace(uintptr_t low, uint64_t generation)
{
    static atomic_uint turn;
    for (struct binding *binding = bindings; binding < bindings + MAX_BINDINGS; binding++)
        if (binding->generation != generation || binding->low == low)
            return binding;
    return &bindings[turn++ % MAX_BINDINGS];
}

static void remember(const struct search *search, uint64_t generation)
{
    /* The generation follows only the modules that have been asked for. */
    if (search->caller_object.dlpi_phdr && !module_at(search->caller))
        return;
    for (int call = 0; call < RUNTIME_CALL_COUNT; call++)
        if (search->functions[call] && !module_at((uintptr_t)search->functions[call]))
            return;
    struct binding *binding = binding_to_replace(search->low, generation);
    if (atomic_fetch_or(&binding->sequence, 1) & 1)
        return;
    binding->generation = generation;
    binding->low = search->low;
    binding->size = search->size;
    for (int call = 0; call < RUNTIME_CALL_COUNT; call++)
        binding->functions[call] = search->functions[call];
    binding->sequence++;
}

__attribute__((noinline, cold)) static void *bind(enum runtime_call call, uintptr_t caller)
{
    /* Generated code is in no object, and is remembered by its address alone. */
    struct search search = {.caller = caller, .low = caller, .size = 1};
    int saved = errno;
    guard_enter();
    uint64_t generation = modules_check();
    dl_iterate_phdr(find_caller, &search);
    dl_iterate_phdr(find_functions, &search);
    if (search.functions[call])
        remember(&search, generation);
    guard_leave();
    errno = saved;
    return search.functions[call];
}

void *runtime_find(enum runtime_call call, const void *caller)
{
    uintptr_t address = (uintptr_t)caller;
    uint64_t generation = modules_generation();
    /* Each generation fills the array from its start. */
    for (struct binding *binding = bindings; binding < bindings + MAX_BINDINGS; binding++) {
        unsigned sequence = binding->sequence & ~1U;
        if (binding->generation != generation)
            break;
        if (address - binding->low >= binding->size)
            continue;
        void *function = binding->functions[call];
        if (function && binding->sequence == sequence)
            return function;
    }
    return bind(call, address);
}
