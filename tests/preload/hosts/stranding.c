/* Programs whose freed memory a pool could leave unusable. */
#include "interpose/state/ipc_exports.h"
#include "tests/preload/programs/device.h"

#include <unistd.h>

static CUipcMemHandle export(CUdeviceptr block)
{
    CUipcMemHandle handle;
    MUST(cuIpcGetMemHandle(&handle, block));
    return handle;
}

static CUdeviceptr allocate_exported(size_t size)
{
    CUdeviceptr block = allocate(size);
    export(block);
    return block;
}

static size_t available(void)
{
    size_t free_bytes, total_bytes;
    MUST(cuMemGetInfo(&free_bytes, &total_bytes));
    return free_bytes;
}

/* One block in 32 stays. The rest are freed in turn, or together at the end of each round. */
SCENARIO(export_many)
{
    use_gpu(0);
    size_t before = available();
    CUdeviceptr blocks[256];
    size_t batch = argument_is(0, "together") ? COUNT(blocks) : 1;
    for (size_t made = 0; made < 4 * COUNT(blocks); made += batch) {
        for (size_t i = 0; i < batch; i++)
            blocks[i] = allocate_exported(64 * KIB);
        for (size_t i = 0; i < batch; i++)
            if ((made + i) % 32)
                MUST(cuMemFree(blocks[i]));
    }
    show("taken", (long long)(before - available()));
}

SCENARIO(export_twice)
{
    use_gpu(0);
    for (int i = 0; i < 2; i++)
        MUST(cuMemFree(allocate_exported(number_in(arguments[0]))));
    MUST(cuMemFree(allocate(KIB)));
}

SCENARIO(export_then_ask)
{
    use_gpu(0);
    allocate(KIB);
    CUdeviceptr block = allocate_exported(number_in(arguments[0]));
    MUST(cuMemFree(block));
    EQUAL(cuMemAlloc(&block, number_in(arguments[0])), CUDA_ERROR_OUT_OF_MEMORY);
}

/* Each round fills the GPU and frees 2 GiB, of which the driver itself then needs a part. */
SCENARIO(free_when_full)
{
    use_gpu(0);
    CUdeviceptr spares[] = {allocate(4096 * MIB), allocate(4096 * MIB), allocate(4096 * MIB)},
                other;
    for (size_t round = 0; round < COUNT(spares); round++) {
        CUdeviceptr block;
        if (cuMemAlloc(&block, 2048 * MIB)) {
            MUST(cuMemFree(spares[round]));
            block = allocate(2048 * MIB);
        }
        for (size_t size = 4096 * MIB; size >= 2 * MIB; size /= 2)
            while (cuMemAlloc(&other, size) == CUDA_SUCCESS)
                continue;
        MUST(cuMemFree(block));
        show("stack", cuCtxSetLimit(CU_LIMIT_STACK_SIZE, (round + 1) * 16 * KIB));
    }
}

static struct ticket ticket_for(CUdeviceptr block)
{
    union {
        CUipcMemHandle handle;
        struct ticket ticket;
    } bytes = {export(block)};
    return bytes.ticket;
}

static bool is_honoured(struct ticket ticket)
{
    struct export_record record;
    EQUAL(pread(ticket.descriptor, &record, sizeof record, (off_t)(ticket.slot * sizeof record)),
          sizeof record);
    return record.secret == ticket.secret && record.serial == ticket.serial;
}

static void *export_and_check(void *unused)
{
    CUdeviceptr blocks[200];
    struct ticket tickets[COUNT(blocks)];
    use_gpu(0);
    for (size_t i = 0; i < COUNT(blocks); i++)
        tickets[i] = ticket_for(blocks[i] = allocate(KIB));
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(is_honoured(tickets[i]));
        MUST(cuMemFree(blocks[i]));
    }
    return unused;
}

/* The threads race to replace a file that the program has closed, and then to extend it. */
SCENARIO(export_on_threads)
{
    use_gpu(0);
    allocate(KIB); /* so that no other block starts the slab */
    CUdeviceptr block = allocate(KIB);
    MUST(close(ticket_for(block).descriptor));
    run_threads(4, export_and_check);
    struct ticket ticket = ticket_for(block);
    CHECK(is_honoured(ticket));
    MUST(cuMemFree(block));
    CHECK(!is_honoured(ticket));
}
