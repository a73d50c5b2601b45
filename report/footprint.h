/* All that a process holds on one GPU, as the driver counts it, divided into parts. */
#pragma once

#include "tracker/kind.h"

#include <stdint.h>

/* Constant, name in JSON, words in text, and the kind of object whose sites say where it is from.
 */
#define PARTS(PART)                                                             \
    PART(BLOCKS, "blocks", "in blocks", COUNT)                                  \
    PART(POOL, "pool", "spare in the pool", COUNT)                              \
    PART(DRIVER_POOLS, "driver_pools", "spare in the driver's pools", MEM_POOL) \
    PART(GRAPH_MEMORY, "graph_memory", "graph memory", GRAPH_MEMORY)            \
    /* Estimates, the surest first. */                                          \
    PART(CONTEXT, "context", "context", COUNT)                                  \
    PART(STACKS, "kernel_stacks", "kernel stacks", STACKS)                      \
    PART(HEAP, "kernel_heap", "kernel heap", HEAP)                              \
    PART(MODULES, "modules", "modules", MODULE)                                 \
    PART(STREAMS, "streams", "streams", STREAM)                                 \
    PART(GRAPHS, "graphs", "graphs", GRAPH)                                     \
    PART(ROUNDING, "rounding", "rounding of blocks", COUNT)                     \
    PART(SPARE, "driver_spare", "left from ended objects", COUNT)               \
    PART(IMPORTS, "imports", "imports that their owner freed", IMPORT)

#define PART_CONSTANT(constant, ...) PART_##constant,
#define PART_ROW(constant, name, words, kind) {name, words, KIND_##kind},

enum part { PARTS(PART_CONSTANT) PART_COUNT, FIRST_ESTIMATED_PART = PART_CONTEXT };

static const struct {
    const char *name, *words;
    enum kind kind;
} part_table[] = {PARTS(PART_ROW)};

/* Where the total comes from. */
enum basis { BASIS_PARTS, BASIS_NVML, BASIS_NVML_OTHER_PID };

struct footprint {
    uint64_t bytes, time_ms;
    uint64_t parts[PART_COUNT], unexplained; /* these add up to bytes */
};

/* Fits the parts to the driver's figure. If they exceed it, the least sure give way. */
void footprint_balance(struct footprint *footprint, uint64_t driver_bytes);

uint64_t footprint_sum(const struct footprint *footprint);
