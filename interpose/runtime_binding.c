/* Finding the caller's runtime. It may be RTLD_LOCAL, and a process may hold two versions. */
#include "interpose/runtime.h"

#include "interpose/loader.h"
#include "report/strings.h"
#include "tracker/module.h"

#include <stdatomic.h>
#include <stdlib.h>

static const char *const names[RUNTIME_CALL_COUNT] = {
#define RUNTIME_NAME(name) #name,
    RUNTIME_CALLS(RUNTIME_NAME) "cudaGetDevice"};

/* One calling object's functions. Bindings are never changed or freed. */
struct binding {
    struct binding *next;
    uintptr_t low, high;
    bool is_permanent; /* it involves only objects that cannot be unloaded */
    unsigned long long unloads;
    void *functions[RUNTIME_CALL_COUNT];
};

static struct binding *_Atomic bindings;

/* A definition's claim, weakest first. */
enum claim { CLAIM_NONE, CLAIM_LOADED, CLAIM_NEEDED, CLAIM_INTERPOSES };

struct search {
    uintptr_t caller;
    struct dl_phdr_info caller_object;
    unsigned index;
    bool is_past_us;
    enum claim claims[RUNTIME_CALL_COUNT];
    struct binding binding;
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
    search->binding.unloads = object->dlpi_subs;
    const ElfW(Phdr) *segment = segment_holding(object, search->caller);
    if (segment) {
        search->caller_object = *object;
        search->binding.low = object->dlpi_addr + segment->p_vaddr;
        search->binding.high = search->binding.low + segment->p_memsz;
        search->binding.is_permanent = search->index < modules_at_startup();
        return 1;
    }
    search->index++;
    return 0;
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
            search->binding.functions[call] = function;
            search->binding.is_permanent &= search->index < modules_at_startup();
        }
    }
    search->index++;
    return 0;
}

static void *bind(enum runtime_call call, uintptr_t caller)
{
    /* Generated code is in no object, and is remembered by its address alone. */
    struct search search = {.caller = caller, .binding = {.low = caller, .high = caller + 1}};
    dl_iterate_phdr(find_caller, &search);
    search.index = 0;
    dl_iterate_phdr(find_functions, &search);
    void *function = search.binding.functions[call];
    struct binding *binding = function ? malloc(sizeof *binding) : NULL;
    if (binding) {
        *binding = search.binding;
        binding->next = bindings;
        while (!atomic_compare_exchange_weak(&bindings, &binding->next, binding))
            ;
    }
    return function;
}

void *runtime_find(enum runtime_call call, const void *caller)
{
    uintptr_t address = (uintptr_t)caller;
    const struct binding *binding = atomic_load_explicit(&bindings, memory_order_acquire);
    while (binding && (address < binding->low || address >= binding->high))
        binding = binding->next;
    if (!binding || !binding->functions[call])
        return bind(call, address);
    bool is_current = binding->is_permanent || binding->unloads == modules_unload_count();
    return is_current ? binding->functions[call] : bind(call, address);
}
