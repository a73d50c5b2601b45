/* Once armed, counts host allocations from 1, and fails those from FAIL_FIRST to FAIL_LAST. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size), *__libc_memalign(size_t alignment, size_t size);
void failing_malloc_arm(void);
long failing_malloc_count(void);

static atomic_long allocations;
static atomic_bool is_armed;
static long first, last;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : 0;
}

void failing_malloc_arm(void)
{
    first = setting("FAIL_FIRST");
    last = setting("FAIL_LAST");
    is_armed = true;
}

long failing_malloc_count(void)
{
    return allocations;
}

static bool fails(void)
{
    if (!is_armed)
        return false;
    long number = ++allocations;
    if (number < first || number > last)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return fails() ? NULL : __libc_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return fails() ? NULL : __libc_memalign(alignment, size);
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    /* Mapping in place, as the simulator does to free, takes no memory. */
    if (!(flags & MAP_FIXED) && fails())
        return MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}
