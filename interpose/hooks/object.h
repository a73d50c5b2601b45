/* Counting the objects that calls make and end. */
#pragma once

#include "tracker/kind.h"

#include <cuda.h>

/* In the current context. */
void object_count(enum kind kind, uint64_t handle, uint64_t size);

void graph_memory_add(uint64_t address, uint64_t size, int device);

/* What a node of any type, which the driver has accepted, makes or takes over. */
void graph_node_count(const CUgraphNodeParams *node);

/* An opening of another process's block, which may be open already, and a closing. */
void import_open(uint64_t address, uint64_t size);
void import_close(uint64_t address);
