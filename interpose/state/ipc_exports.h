/* Exporting pooled blocks.
 *
 * The driver's IPC handle names a whole allocation, so a block inside a slab gets a ticket in its
 * place. A ticket leads to a record in an anonymous file of the exporter's, reached through /proc:
 * only the same user can open that, and it goes when the process does. */
#pragma once

#include "interpose/state/state.h"

#define TICKET_MAGIC "libcudapool ipc1"
#define RECORDS_NAME "cudapool-exports"

/* Both formats pass between processes, which may run different releases. */
struct ticket {
    char magic[sizeof TICKET_MAGIC - 1];
    uint64_t secret, serial;
    int32_t pid, descriptor;
    uint32_t slot;
};

struct export_record {
    uint64_t secret, serial; /* zero once the block is freed */
    uint64_t offset, size;
    CUipcMemHandle slab;
};

/* The block in this slot has been freed. */
LOCKED void ipc_export_withdraw(uint32_t slot);

/* The block's slot, or 0 if every one is taken. */
LOCKED uint32_t ipc_export_assign(struct block *block);

/* Replaces the slab's handle with a ticket for the block. */
CUresult ipc_export_issue(uint32_t slot, uint64_t address, uint64_t serial, CUipcMemHandle *handle);
