#include "interpose/alloc/caches.h"

#include "interpose/base/options.h"
#include "interpose/session/reporting.h"

/* Naming a frame is slow, and a module has few places that lead to an allocation. */
static bool is_pool_frame(struct module *module, uintptr_t address)
{
    enum { SLOTS = 251 };
    static _Atomic uintptr_t known[SLOTS]; /* the address, and below it the answer */
    uintptr_t entry = known[address % SLOTS];
    if (entry >> 1 != address)
        known[address % SLOTS] = entry =
            address << 1 | (reporting_role_of(module, address) == ROLE_POOL);
    return entry & 1;
}

enum kind cache_asking(const struct request *request)
{
    const struct stack *stack = request->stack;
    unsigned first = 0;
    while (first < stack->native_depth && module_is_hidden(stack->modules[first]))
        first++;
    if (first < stack->native_depth &&
        module_is_pytorch_cache(stack->modules[first], request->kind, reporting_pytorch_caches()))
        return KIND_TENSOR;
    for (unsigned i = first; i < stack->native_depth; i++)
        if (module_is_cupy_memory(stack->modules[i]) &&
            is_pool_frame(stack->modules[i], stack->addresses[i]))
            return KIND_CUPY_ARRAY;
    return KIND_COUNT;
}

bool judge_cache(const struct request *request)
{
    /* An initial slab was reserved for the program to use, whatever it is. */
    bool is_cache = !options.pool.initial_size.amount && cache_asking(request) != KIND_COUNT;
    request->stack->cache_verdict = is_cache ? CACHE_PRESENT : CACHE_ABSENT;
    return is_cache;
}
