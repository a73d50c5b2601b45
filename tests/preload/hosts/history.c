/* Hosts that run long, reload code and fork. The first argument is plugins/pairs. */
#include "cudapool.h"
#include "tests/preload/programs/device.h"

#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEPTH = 20, STACKS = 600, CHILD_SECONDS = 20 };

static int (*pair_by_path)(unsigned path, int depth);
static atomic_bool is_done;

static void *load_pairs(void)
{
    void *plugin = dlopen(arguments[0], RTLD_NOW);
    CHECK(plugin && (pair_by_path = dlsym(plugin, "pair_by_path")));
    return plugin;
}

/* One of plugins/loader_watch's variables. */
static atomic_long *watched(const char *name)
{
    atomic_long *variable = dlsym(RTLD_DEFAULT, name);
    CHECK(variable);
    return variable;
}

static NOINLINE void take_paths(size_t count)
{
    for (unsigned path = 0; path < count; path++)
        MUST(pair_by_path(path, DEPTH));
}

SCENARIO(warm_calls)
{
    atomic_long *uses = watched("loader_uses"), *open = watched("loader_uses_open_to_signals");
    use_gpu(0);
    load_pairs();
    take_paths(1);
    for (volatile int round = 0; round < 3; round++) {
        *uses = *open = 0;
        take_paths(STACKS);
        show("uses", *uses);
        show("open_to_signals", *open);
    }
}

static void *make_stacks(void *unused)
{
    for (unsigned path = 0; !is_done; path++)
        MUST(pair_by_path(path, DEPTH));
    return unused;
}

SCENARIO(forks)
{
    use_gpu(0);
    load_pairs();
    take_paths(1);
    *watched("loader_hold_us") = 50;
    pthread_t thread = start_thread(make_stacks, NULL);
    for (size_t left = number_in(arguments[1]); left; left--) {
        int status;
        usleep(500);
        pid_t child = fork();
        if (!child) {
            alarm(CHILD_SECONDS);
            _exit(!dlopen("libresolv.so.2", RTLD_NOW));
        }
        EQUAL(waitpid(child, &status, 0), child);
        EQUAL(status, 0);
    }
    is_done = true;
    MUST(pthread_join(thread, NULL));
}

static NOINLINE void load_table(void)
{
    allocate(8 * MIB);
}

/* Then it allocates for good, in this program and in the library that the last argument names. */
SCENARIO(dead_stacks)
{
    use_gpu(0);
    for (size_t loads = number_in(arguments[1]); loads; loads--) {
        void *plugin = load_pairs();
        take_paths(number_in(arguments[2]));
        MUST(dlclose(plugin));
    }
    load_table();
    void *library = dlopen(arguments[3], RTLD_NOW);
    int (*allocate_there)(size_t) = library ? dlsym(library, "plugin_allocate") : NULL;
    CHECK(allocate_there && !allocate_there(32 * MIB));
}

static void *serve_requests(void *number)
{
    char name[32];
    size_t count = number_in(arguments[1]);
    for (unsigned request = 0; request < count; request++) {
        (void)snprintf(name, sizeof name, "%p %u", number, request);
        MUST(cudapool_scope_push(name));
        MUST(pair_by_path(request, DEPTH));
        MUST(cudapool_scope_pop());
    }
    return NULL;
}

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

/* Every request has a new scope and new stacks. */
SCENARIO(requests)
{
    use_gpu(0);
    load_pairs();
    MUST(cudapool_scope_push("start"));
    load_table();
    EQUAL(cuMemFree(allocate(KIB) + 1), CUDA_ERROR_INVALID_VALUE);
    MUST(cudapool_scope_pop());
    run_threads(2, serve_requests);
    show("heap_bytes", (long long)mallinfo2().uordblks);
}
