/* Allocation, from a pool or by the driver. */
#pragma once

#include "interpose/driver/call.h"
#include "interpose/state/blocks.h"

/* Starts any allocation: takes its stack, and counts it towards CUDAPOOL_FAIL_AT. False, with the
 * failure already explained, if it is the one to fail. */
bool alloc_begin(struct request *request);

/* What the driver's call gives. */
struct answer {
    uint64_t *stored; /* the address or handle */
    enum key_tag tag;
    void (*correct)(const struct call *call, uint64_t key, struct request *request); /* or NULL */
};

/* Makes the call within the limit, trims and retries if need be, and counts the result. Call
 * alloc_begin first. */
NOINLINE CUresult alloc_by_driver(struct call *call, struct request *request, struct answer answer);

/* For a call that we cannot place on a device. It should fail; if not, the report says so. */
NOINLINE CUresult alloc_uncounted(struct call *call);

/* 0 leaves the call to the driver: to refuse, to find room that no slab fits in, or to say what an
 * allocation does to an open capture. */
uint64_t alloc_from_pool(const struct request *request, unsigned pinned_flags);

/* A range from what the pool holds or from a new slab;
 * failing that, after a trim. On NULL, *status is the pool's. */
LOCKED struct range *alloc_range_relocking(struct cuda_pool *pool, uint64_t size,
                                           uint64_t alignment, int *status);

struct alloc_op {
    const struct request *request;
    unsigned pinned_flags;
    uint64_t address; /* 0 until it has a block */
    void *heap;
};

/* Counts a range as the request's block. Then alloc_finish readies it for the program, and returns
 * its address, or 0 if there is none. */
LOCKED void alloc_record(struct alloc_op *op, struct range *range);
uint64_t alloc_finish(const struct alloc_op *op);
