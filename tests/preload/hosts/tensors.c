/* A C++ user of PyTorch. The first argument is the stand-in for libc10_cuda. */
#include "tests/preload/programs/scenario.h"
#include "tests/sim/torch/c10.h"

#include <dlfcn.h>

static void *torch;

#define TORCH(function) ((__typeof__(&(function)))dlsym(torch, #function))

static void load(void)
{
    CHECK((torch = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL)));
}

static void *churn(void *number)
{
    void *(*allocate)(size_t) = TORCH(cache_allocate);
    void (*release)(void *) = TORCH(cache_free);
    for (int i = 0; i < 500; i++)
        release(allocate(512 * (size_t)number));
    CHECK(allocate(1024)); // one stays
    return NULL;
}

SCENARIO(threads)
{
    load();
    run_threads(4, churn);
    show("allocated", (long long)TORCH(cache_allocated)());
    show("events", TORCH(profiler_events)());
}

SCENARIO(reloaded)
{
    for (int round = 0; round < 3; round++) {
        load();
        TORCH(cache_free)(TORCH(cache_allocate)(512));
        TORCH(cache_empty)();
        show("events", TORCH(profiler_events)());
        MUST(dlclose(torch));
    }
}

/* Each further argument is a tensor's size; after a dash, one that is freed at once. */
SCENARIO(sizes)
{
    load();
    for (char **argument = arguments + 1; *argument; argument++) {
        bool is_brief = **argument == '-';
        void *tensor = TORCH(cache_allocate)(number_in(*argument + is_brief));
        show("served", tensor != NULL);
        if (is_brief)
            TORCH(cache_free)(tensor);
    }
}

SCENARIO(capped)
{
    load();
    TORCH(cache_set_cap)(8 * MIB);
    CHECK(TORCH(cache_allocate)(6 * MIB));
    CHECK(!TORCH(cache_allocate)(4 * MIB));
}

SCENARIO(one_unreported)
{
    load();
    TORCH(cache_set_silent)(true);
    CHECK(TORCH(cache_allocate)(MIB));
    TORCH(cache_set_silent)(argument_is(1, "all"));
    CHECK(TORCH(cache_allocate)(MIB));
}
