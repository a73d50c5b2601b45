#include "tracker/unwind.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#if defined(__x86_64__)
#define ARCH "x86_64"
#define FRAME_POINTER 6
static const int saved_registers[] = {3, 12, 13, 14, 15};
#else
#define ARCH "aarch64"
#define FRAME_POINTER 29
static const int saved_registers[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif

enum { UNWIND_BAD_ADDRESS = -8, EARLY_UNWINDS = 32, PROBE_BYTES = 64 << 10 };

/* The start of libunwind's unw_accessors_t, which is part of its ABI. */
struct accessors {
    void (*find_proc_info)(void), (*put_unwind_info)(void), (*get_dyn_info_list_addr)(void);
    int (*access_mem)(void *space, uintptr_t address, uintptr_t *value, int write, void *argument);
};

static atomic_bool uses_libunwind;

/* Written once, by the first thread to finish unwind_load. What could not be had is NULL. */
static struct unwinders {
    int (*libunwind_backtrace)(void **addresses, int most);
    struct accessors *(*get_accessors)(void *space);
    void **local_space;
    _Unwind_Reason_Code (*gcc_walk)(_Unwind_Trace_Fn, void *);
    _Unwind_Ptr (*gcc_address)(struct _Unwind_Context *);
    _Unwind_Word (*gcc_stack_pointer)(struct _Unwind_Context *);
    _Unwind_Word (*gcc_register)(struct _Unwind_Context *, int);
} loaded;

/* The kernel reads the word, and then wakes and moves no thread. */
static bool is_readable(uintptr_t address)
{
    int saved = errno;
    uintptr_t word = address & ~(uintptr_t)3;
    bool readable =
        !syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) || errno == EAGAIN;
    errno = saved;
    return readable;
}

/* libunwind probes addresses through a pipe that it never checks again, so it would read and
 * write a host's files once the host has closed and reused those descriptors. This replacement
 * needs none. It runs only for frames that libunwind has not cached yet. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static int
access_memory(void *space, uintptr_t address, uintptr_t *value, int write, void *argument)
{
    (void)space;
    (void)argument;
    if (write)
        *(uintptr_t *)address = *value;
    else if (is_readable(address))
        *value = *(uintptr_t *)address;
    else
        return UNWIND_BAD_ADDRESS;
    return 0;
}

static void load_libunwind(void *(*look_up)(void *handle, const char *name),
                           struct unwinders *found)
{
    /* ThreadSanitizer cannot run libunwind's thread-exit handler. */
    if (look_up(RTLD_DEFAULT, "__tsan_init"))
        return;
    /* Linked or global, libunwind would take over the host's C++ exception handling. */
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        found->libunwind_backtrace = look_up(library, "unw_backtrace");
        found->get_accessors = look_up(library, "_U" ARCH "_get_accessors");
        found->local_space = look_up(library, "_UL" ARCH "_local_addr_space");
    }
}

void unwind_load(void *(*look_up)(void *handle, const char *name), bool for_stacks)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;
    struct unwinders found = {0};
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL), *address;
    if (library) {
        found.gcc_walk = look_up(library, "_Unwind_Backtrace");
        found.gcc_address = look_up(library, "_Unwind_GetIP");
        found.gcc_stack_pointer = look_up(library, "_Unwind_GetCFA");
        found.gcc_register = look_up(library, "_Unwind_GetGR");
    }
    if (for_stacks) {
        load_libunwind(look_up, &found);
        /* glibc uses the loader at its first call. */
        backtrace(&address, 1);
    }
    pthread_mutex_lock(&lock);
    if (!is_loaded)
        loaded = found;
    is_loaded = true;
    pthread_mutex_unlock(&lock);
}

void unwind_prepare(void)
{
    if (loaded.libunwind_backtrace && loaded.get_accessors && loaded.local_space) {
        loaded.get_accessors(*loaded.local_space)->access_mem = access_memory;
        uses_libunwind = true;
    }
}

void unwind_forget(void)
{
    /* libunwind's cache of frame layouts cannot be flushed. */
    uses_libunwind = false;
}

/* The loader allocates libunwind's thread-local data at its first use, and aborts if it cannot. */
static bool has_host_memory(void)
{
    void *volatile probe = malloc(PROBE_BYTES);
    bool has_memory = probe;
    free(probe);
    return has_memory;
}

int unwind_backtrace(void **addresses, int most)
{
    /* libunwind is the faster only once its cache for this thread is warm. */
    static __thread unsigned unwinds;
    if (unwinds < EARLY_UNWINDS || (unwinds == EARLY_UNWINDS && has_host_memory()))
        unwinds++;
    return (uses_libunwind && unwinds > EARLY_UNWINDS ? loaded.libunwind_backtrace
                                                      : backtrace)(addresses, most);
}

struct walk {
    bool (*visit)(const struct unwind_frame *frame, void *data);
    void *data;
};

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *data)
{
    const struct walk *walk = data;
    struct unwind_frame frame = {
        loaded.gcc_address(context), loaded.gcc_stack_pointer(context), 0, {0}};
    if (frame.address)
        frame.frame_pointer = loaded.gcc_register(context, FRAME_POINTER);
    for (size_t i = 0; frame.address && i < sizeof saved_registers / sizeof *saved_registers; i++)
        frame.saved_registers[i] = loaded.gcc_register(context, saved_registers[i]);
    return walk->visit(&frame, walk->data) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwind_walk(bool (*visit)(const struct unwind_frame *frame, void *data), void *data)
{
    if (loaded.gcc_walk)
        loaded.gcc_walk(step, &(struct walk){visit, data});
}
