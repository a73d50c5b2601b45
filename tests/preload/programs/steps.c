/* Runs its arguments, such as "device=16M free=0", and shows the outcome of each. Blocks are
 * numbered from 0 in the order asked for, whether or not the request succeeded. */
#include "device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { MOST_BLOCKS = 4096 };

static const char *const kind_names[MEMORY_KINDS] = {"device", "managed", "pinned", "registered",
                                                     "async",  "vmm",     "array"};
static struct memory blocks[MOST_BLOCKS];
static size_t block_count;

static long long step_free(size_t index)
{
    return memory_free(&blocks[index]);
}

static long long step_gpu(size_t ordinal)
{
    return try_gpu((int)ordinal);
}

static long long step_reset(size_t ordinal)
{
    MUST(cuDevicePrimaryCtxReset((CUdevice)ordinal));
    return try_gpu((int)ordinal);
}

/* Memory that the library cannot see. */
static long long step_hog(size_t size)
{
    __typeof__(cuMemAlloc) *unseen = cudasim_private_lookup("cuMemAlloc", CUDA_VERSION);
    CUdeviceptr block;
    return unseen(&block, size);
}

static long long step_scribble(size_t index)
{
    MUST(cuMemsetD8(blocks[index].address, 7, blocks[index].size));
    return cuCtxSynchronize();
}

/* The byte that fills the block, or -1 if its bytes differ. */
static long long step_contents(size_t index)
{
    MUST(cuCtxSynchronize());
    const unsigned char *bytes = (const void *)blocks[index].address;
    return memcmp(bytes, bytes + 1, blocks[index].size - 1) != 0 ? -1 : bytes[0];
}

static long long step_available(size_t unused)
{
    size_t free_bytes;
    MUST(cuMemGetInfo(&free_bytes, &unused));
    return (long long)free_bytes;
}

static long long step_exit(size_t status)
{
    exit((int)status);
}

static const struct {
    const char *name;
    long long (*run)(size_t number);
} numeric_steps[] = {
    {"free", step_free},           {"gpu", step_gpu},
    {"reset", step_reset},         {"hog", step_hog},
    {"scribble", step_scribble},   {"contents", step_contents},
    {"available", step_available}, {"exit", step_exit},
};

static long long run_step(const char *name, const char *value)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        if (!strcmp(name, kind_names[kind])) {
            CHECK(block_count < MOST_BLOCKS);
            blocks[block_count] = (struct memory){kind, number_in(value), 0};
            return memory_allocate(&blocks[block_count++]);
        }
    for (size_t i = 0; i < COUNT(numeric_steps); i++)
        if (!strcmp(name, numeric_steps[i].name))
            return numeric_steps[i].run(number_in(value));
    if (!strcmp(name, "calls"))
        return (long long)cudasim_calls(value);
    if (!strcmp(name, "chdir"))
        return chdir(value);
    if (!strcmp(name, "secure"))
        return (long long)getauxval(AT_SECURE);
    CHECK(!strcmp(name, "wait"));
    await_test();
    return 0;
}

SCENARIO(steps)
{
    use_gpu(0);
    for (char **step = arguments; *step; step++) {
        char *value = *step, *name = strsep(&value, "=");
        show(name, run_step(name, value ? value : ""));
    }
}
