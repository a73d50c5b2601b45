/* Allocates and frees through the shared runtime, by as many stacks as its caller likes. */
#include "tests/distinct.h"
#include "tests/sim/runtime/cudart.h"

int pair_by_path(unsigned path, int depth);

/* Each bit of path chooses one of two call sites with equal frames. */
__attribute__((noinline)) int pair_by_path(unsigned path, int depth)
{
    void *block;
    int result;
    if (!depth)
        return cudaMalloc(&block, 512) || cudaFree(block);
    if (path & 1) {
        DISTINCT(result = pair_by_path(path >> 1, depth - 1));
    } else {
        DISTINCT(result = pair_by_path(path >> 1, depth - 1));
    }
    return result;
}
