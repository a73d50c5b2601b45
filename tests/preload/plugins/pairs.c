/* Allocates and frees through the shared runtime, by as many stacks as its caller likes. */
#include "tests/sim/runtime/cudart.h"

int pair_by_path(unsigned path, int depth);

static volatile _Atomic int turn;

/* Each bit of path chooses one of two call sites with equal frames. */
__attribute__((noinline)) int pair_by_path(unsigned path, int depth)
{
    void *block;
    int result;
    if (!depth)
        return cudaMalloc(&block, 512) || cudaFree(block);
    if (path & 1) {
        result = pair_by_path(path >> 1, depth - 1);
        turn = 1;
    } else {
        result = pair_by_path(path >> 1, depth - 1);
        turn = 2;
    }
    return result;
}
