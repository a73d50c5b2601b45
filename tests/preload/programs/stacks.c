/* Work for the unwinder. */
#include "device.h"

#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DEPTHS = 4, ROOM = 4096 };

struct route {
    size_t size;
    int depth;
    size_t padding;
    uintptr_t floor; /* if not 0, the last frame is padded down to this address */
};

static _Thread_local void *volatile escaped;

static NOINLINE void descend(const struct route *route, int depth)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    /* Never written, so the return addresses of earlier calls stay in it. */
    escaped = alloca(route->floor && !depth ? frame - route->floor : route->padding + 1);
    if (depth)
        descend(route, depth - 1);
    else
        allocate(route->size);
    escaped = NULL;
}

/* Twins with frames of one size. A block's size tells which route it really took. */
static NOINLINE void from_left(struct route *route)
{
    route->size = 100 + (size_t)route->depth;
    descend(route, route->depth);
}

static NOINLINE void from_right(struct route *route)
{
    route->size = 200 + (size_t)route->depth;
    descend(route, route->depth);
}

/* Runs of one route make it hot; then another comes, often with the same stack pointer. */
static void *take_routes(void *number)
{
    uint64_t random = (uintptr_t)number;
    use_gpu(0);
    for (size_t left = number_in(arguments[1]); left;) {
        struct route route = {.depth = (int)(next_random(&random) % DEPTHS),
                              .padding = (size_t)(next_random(&random) % 8) * 16};
        if (next_random(&random) % 2)
            route.floor = (uintptr_t)__builtin_frame_address(0) - ROOM;
        void (*volatile caller)(struct route *) = next_random(&random) % 2 ? from_left : from_right;
        for (uint32_t run = next_random(&random) % 16 ? 1 : 50; run && left; run--, left--)
            caller(&route);
    }
    return NULL;
}

/* Arguments: threads, and allocations for each. */
SCENARIO(alternating_routes)
{
    run_threads((int)number_in(arguments[0]), take_routes);
}

SCENARIO(deep_stack)
{
    use_gpu(0);
    from_left(&(struct route){.depth = 60});
}

/* With both, gcc keeps the old stack pointer in the frame, and says so in an expression. */
static NOINLINE void realigned(struct route *route)
{
    _Alignas(64) char aligned[64];
    escaped = aligned;
    escaped = alloca(route->padding + 1);
    from_left(route);
    escaped = NULL;
}

static void on_signal(int number)
{
    (void)number;
    from_right(&(struct route){0});
}

SCENARIO(odd_frames)
{
    use_gpu(0);
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL));
    for (volatile size_t i = 0; i < 100; i++) {
        realigned(&(struct route){.padding = i % 10 * 16});
        MUST(raise(SIGUSR1));
    }
}

SCENARIO(find_libunwind)
{
    char line[4096];
    bool found = false;
    use_gpu(0);
    allocate(KIB);
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, "/libunwind.so.8") != NULL;
    fclose(maps);
    show("libunwind", found);
}

/* As a daemon does. Afterwards the file named by the argument is open under each low number. */
SCENARIO(reused_descriptors)
{
    enum { FIRST = 3, END = 24 };
    use_gpu(0);
    from_left(&(struct route){0});
    for (int descriptor = FIRST; descriptor < END; descriptor++)
        close(descriptor);
    for (int descriptor = FIRST; descriptor < END; descriptor++)
        EQUAL(open(arguments[0], O_RDWR), descriptor);
    /* Enough to fill the trace's buffer, through frames that no unwinder has seen. */
    for (int i = 0; i < 2000; i++)
        MUST(cuMemFree(allocate(KIB)));
    from_right(&(struct route){.depth = 2, .padding = 64 * KIB});
    for (int descriptor = FIRST; descriptor < END; descriptor++)
        EQUAL(lseek(descriptor, 0, SEEK_CUR), 0);
}
