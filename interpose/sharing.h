/* Exporting pooled blocks.
 *
 * The driver's IPC handle names a whole allocation, so a block inside a slab gets a ticket in its
 * place. A ticket leads to a record in an anonymous file of the exporter's, reached through /proc:
 * only the same user can open that, and it goes when the process does. */
#ifndef INTERPOSE_SHARING_H
#define INTERPOSE_SHARING_H

#include "interpose/call.h"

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

/* Locked. The block in this slot has been freed. */
void sharing_withdraw(uint32_t slot);

#endif
