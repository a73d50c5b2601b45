/* A block answers questions about itself as an allocation of its own would. */
#include "rig.h"

#include <stdio.h>
#include <unistd.h>

#define UNTOUCHED 0x5555555555555555U
#define ATTRIBUTE(name, meaning)                    \
    {                                               \
#name, CU_POINTER_ATTRIBUTE_##name, meaning \
    }

enum meaning { NUMBER, FLAG, ADDRESS, OPAQUE };

static const struct attribute {
    const char *name;
    CUpointer_attribute code;
    enum meaning meaning;
} attributes[] = {
    ATTRIBUTE(CONTEXT, OPAQUE),
    ATTRIBUTE(MEMORY_TYPE, NUMBER),
    ATTRIBUTE(DEVICE_POINTER, ADDRESS),
    ATTRIBUTE(HOST_POINTER, ADDRESS),
    ATTRIBUTE(SYNC_MEMOPS, FLAG),
    ATTRIBUTE(BUFFER_ID, OPAQUE),
    ATTRIBUTE(IS_MANAGED, FLAG),
    ATTRIBUTE(DEVICE_ORDINAL, NUMBER),
    ATTRIBUTE(IS_LEGACY_CUDA_IPC_CAPABLE, FLAG),
    ATTRIBUTE(RANGE_START_ADDR, ADDRESS),
    ATTRIBUTE(RANGE_SIZE, NUMBER),
    ATTRIBUTE(MAPPED, FLAG),
    ATTRIBUTE(MEMPOOL_HANDLE, OPAQUE),
};

struct text {
    char chars[32];
};

static struct text describe(enum meaning meaning, uint64_t value, CUdeviceptr block)
{
    struct text text;
    if (value == UNTOUCHED)
        return (struct text){"untouched"};
    if (meaning == NUMBER || meaning == FLAG)
        snprintf(text.chars, sizeof text.chars, "%d",
                 meaning == FLAG ? (int)(value % 256) : (int)value);
    else if (value && meaning == ADDRESS)
        snprintf(text.chars, sizeof text.chars, "block%+lld", (long long)(value - block));
    else
        snprintf(text.chars, sizeof text.chars, "%s", value ? "set" : "null");
    return text;
}

static void ask_about(const char *place, CUdeviceptr block, size_t offset)
{
    CUdeviceptr address = block + offset, base = UNTOUCHED;
    size_t size = UNTOUCHED;
    CUresult status = cuMemGetAddressRange(&base, &size, address);
    observe("%s: range %d, %s, %s", place, status, describe(ADDRESS, base, block).chars,
            describe(NUMBER, size, block).chars);

    CUpointer_attribute codes[COUNT(attributes)];
    uint64_t together[COUNT(attributes)];
    void *outputs[COUNT(attributes)];
    for (size_t i = 0; i < COUNT(attributes); i++) {
        codes[i] = attributes[i].code;
        together[i] = UNTOUCHED;
        outputs[i] = &together[i];
    }
    observe("%s: all attributes %d", place,
            cuPointerGetAttributes(COUNT(codes), codes, outputs, address));
    for (size_t i = 0; i < COUNT(attributes); i++) {
        uint64_t alone = UNTOUCHED;
        status = cuPointerGetAttribute(&alone, codes[i], address);
        observe("%s: %s alone %d, %s; with the rest %s", place, attributes[i].name, status,
                describe(attributes[i].meaning, alone, block).chars,
                describe(attributes[i].meaning, together[i], block).chars);
    }
}

static void ask_all_over(CUdeviceptr block, size_t size)
{
    observe("%zu bytes", size);
    ask_about("first byte", block, 0);
    ask_about("last byte", block, size - 1);
    ask_about("padding", block, size);
}

static const size_t sizes[] = {1000, 3 * MIB + 8};

CASE(calls, device_attributes, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        ask_all_over(row.block, row.size);
        MUST(cuMemFree(row.block));
        ask_about("freed", row.block, 0);
        row_free_neighbours(row);
        ask_about("freed with its neighbours", row.before, 0);
    }
}

CASE(calls, pinned_attributes, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *before = allocate_pinned(sizes[i], 0), *block = allocate_pinned(sizes[i], 0);
        ask_all_over((uintptr_t)block, sizes[i]);
        MUST(cuMemFreeHost(block));
        ask_about("freed", (uintptr_t)block, 0);
        MUST(cuMemFreeHost(before));
    }
}

CASE(calls, query_arguments, ANY_FREE)
{
    struct row row = row_allocate(1000);
    CUdeviceptr base = 0;
    size_t size = 0;
    SHOW(cuMemGetAddressRange(&base, NULL, row.block + 8));
    SHOW(base == row.block);
    SHOW(cuMemGetAddressRange(NULL, &size, row.block + 8));
    SHOW(size);
    SHOW(cuMemGetAddressRange(NULL, NULL, row.block));
    SHOW(cuPointerGetAttribute(NULL, CU_POINTER_ATTRIBUTE_RANGE_SIZE, row.block));
    SHOW(cuPointerGetAttribute(&size, (CUpointer_attribute)999, row.block));
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    CUpointer_attribute code = CU_POINTER_ATTRIBUTE_P2P_TOKENS;
    void *output = &tokens;
    SHOW(cuPointerGetAttributes(1, &code, &output, row.block));
    SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, row.block) == (uintptr_t)primary);
    row_free(row);
}

CASE(calls, mappings, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        CUdeviceptr base = pointer_attribute(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, row.block + 8);
        size_t size = pointer_attribute(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, row.block + 8);
        observe("%zu bytes: a mapping of %zu", row.size, size);
        SHOW(base == row.block / (2 * MIB) * (2 * MIB));
        if (row.size > MIB)
            SHOW(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, row.block) ==
                 pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, row.after));
        row_free(row);
    }
}

CASE(calls, buffer_ids_never_repeat, ANY_FREE)
{
    enum { ROUNDS = 240 };
    unsigned long long ids[ROUNDS];
    bool distinct = true, same_throughout_a_block = true;
    struct row neighbours = row_allocate(1000);
    void *pinned_neighbour = allocate_pinned(1000, 0);
    for (size_t i = 0; i < ROUNDS; i++) {
        /* Ids that the pool makes up must not meet the driver's, as for managed memory. */
        size_t size = i % 4 == 1 ? 3 * MIB : 1000;
        CUdeviceptr block;
        if (i % 4 == 2)
            MUST(cuMemAllocManaged(&block, size, CU_MEM_ATTACH_GLOBAL));
        else
            block = i % 4 == 3 ? (uintptr_t)allocate_pinned(size, 0) : allocate(size);
        ids[i] = pointer_attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, block);
        same_throughout_a_block &=
            ids[i] == pointer_attribute(CU_POINTER_ATTRIBUTE_BUFFER_ID, block + size - 1);
        for (size_t earlier = 0; earlier < i; earlier++)
            distinct &= ids[earlier] != ids[i];
        MUST(i % 4 == 3 ? cuMemFreeHost((void *)block) : cuMemFree(block));
    }
    VERIFY(distinct);
    VERIFY(same_throughout_a_block);
    MUST(cuMemFreeHost(pinned_neighbour));
    row_free(neighbours);
}

static CUresult set_sync_memops(CUdeviceptr address, unsigned value)
{
    return cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
}

static unsigned long long sync_memops(CUdeviceptr address)
{
    return pointer_attribute(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
}

CASE(calls, sync_memops_is_per_block, ANY_FREE)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct row row = row_allocate(sizes[i]);
        SHOW(set_sync_memops(row.after, 1));
        SHOW(set_sync_memops(row.block + 8, 0));
        observe("before %llu, block %llu, after %llu", sync_memops(row.before),
                sync_memops(row.block), sync_memops(row.after));
        SHOW(set_sync_memops(row.block + row.size, 0));
        MUST(cuMemFree(row.block));
        SHOW(set_sync_memops(row.block, 1));
        row.block = allocate(row.size);
        SHOW(sync_memops(row.block));
        row_free(row);
    }
    CUdeviceptr first = (uintptr_t)allocate_pinned(1000, 0),
                second = (uintptr_t)allocate_pinned(1000, 0);
    SHOW(set_sync_memops(first, 1));
    observe("pinned: first %llu, second %llu", sync_memops(first), sync_memops(second));
    MUST(cuMemFreeHost((void *)first));
    MUST(cuMemFreeHost((void *)second));
}

static CUresult export_dma_buf(CUdeviceptr address, size_t size)
{
    int file;
    CUresult status =
        cuMemGetHandleForAddressRange(&file, address, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (status == CUDA_SUCCESS)
        close(file);
    return status;
}

CASE(calls, dma_buf_export, ANY_FREE)
{
    if (!device_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)) {
        skip("the device cannot export dma-buf");
        return;
    }
    size_t page = (size_t)sysconf(_SC_PAGESIZE), size;
    struct row row = row_allocate(3 * MIB);
    CUdeviceptr base;
    MUST(cuMemGetAddressRange(&base, &size, row.block + MIB));
    SHOW(export_dma_buf(base, size));
    SHOW(export_dma_buf(base + page, page));
    SHOW(export_dma_buf(base, size - 8));
    /* Up to the rounded size. Past it, the driver's answer depends on what lies next. */
    SHOW(export_dma_buf(base, 4 * MIB));
    MUST(cuMemFree(row.block));
    SHOW(export_dma_buf(base, size));
    row_free_neighbours(row);
}
