/* Allocates as a mesh solver might, and leaks one block in each step.
 *
 *   solver STEPS [ENDING [PAUSE_MS]]
 *
 * ENDING is exit, abort or double-free. The pause stands in for kernels, and spreads the timeline
 * out for the picture in the manual. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Each function must be a frame of its own in the report. */
#define FRAME __attribute__((noinline)) static
#define MIB ((size_t)1 << 20)
#define CHECK(call) check(call, #call)

enum { LEVELS = 3, SWEEPS = 6, REFINE_EVERY = 8 };

struct mesh {
    CUdeviceptr vertices, cells;
};

static long pause_ms;

static void check(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "solver: %s returned %d\n", call, result);
        exit(3);
    }
}

static void compute(long units)
{
    long ms = units * pause_ms;
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

FRAME void upload_mesh(struct mesh *mesh)
{
    void *staging;
    CHECK(cuMemAllocHost(&staging, 16 * MIB));
    CHECK(cuMemAlloc(&mesh->vertices, 48 * MIB));
    compute(6);
    CHECK(cuMemAlloc(&mesh->cells, 64 * MIB));
    compute(6);
    CHECK(cuMemFreeHost(staging));
}

FRAME void sort_edges(void)
{
    CUdeviceptr keys;
    CHECK(cuMemAlloc(&keys, 96 * MIB));
    compute(3);
    CHECK(cuMemFree(keys));
}

FRAME void refine(void)
{
    CUdeviceptr marks;
    CHECK(cuMemAlloc(&marks, 56 * MIB));
    compute(2);
    sort_edges();
    CHECK(cuMemFree(marks));
}

FRAME CUdeviceptr assemble(void)
{
    CUdeviceptr matrix;
    CHECK(cuMemAlloc(&matrix, 128 * MIB));
    compute(2);
    return matrix;
}

FRAME void smooth(void)
{
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        CUdeviceptr residual;
        CHECK(cuMemAlloc(&residual, MIB / 4));
        CHECK(cuMemFree(residual));
    }
    compute(1);
}

FRAME void multigrid(void)
{
    CUdeviceptr grids[LEVELS];
    for (int level = 0; level < LEVELS; level++) {
        CHECK(cuMemAlloc(&grids[level], 32 * MIB >> level));
        smooth();
    }
    for (int level = 0; level < LEVELS; level++)
        CHECK(cuMemFree(grids[level]));
}

FRAME void save_checkpoint(void)
{
    CUdeviceptr copy;
    CHECK(cuMemAlloc(&copy, 3 * MIB)); /* the leak */
}

FRAME void advance(long step)
{
    CUdeviceptr matrix = assemble();
    multigrid();
    if (step % REFINE_EVERY == 0)
        refine();
    CHECK(cuMemFree(matrix));
    save_checkpoint();
    compute(2);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: solver STEPS [exit|abort|double-free [PAUSE_MS]]\n", stderr);
        return 2;
    }
    long steps = strtol(argv[1], NULL, 10);
    const char *ending = argc > 2 ? argv[2] : "exit";
    pause_ms = argc > 3 ? strtol(argv[3], NULL, 10) : 0;

    CUdevice device;
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));

    struct mesh mesh;
    upload_mesh(&mesh);
    for (long step = 1; step <= steps; step++)
        advance(step);
    if (strcmp(ending, "abort") == 0)
        abort();
    CHECK(cuMemFree(mesh.vertices));
    CHECK(cuMemFree(mesh.cells));
    if (strcmp(ending, "double-free") == 0)
        CHECK(cuMemFree(mesh.cells)); /* the second free */
    compute(6);
    return 0;
}
