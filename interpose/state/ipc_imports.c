#include "interpose/state/ipc_imports.h"

struct import {
    struct import *next;
    uint64_t address, size, slab_base, serial;
    const struct context *context;
    unsigned opens;
};

GUARDED static struct import *imports;
static atomic_bool any_imported;

LOCKED static struct import **find(uint64_t address, const struct context *context)
{
    struct import **link = &imports;
    while (*link && ((*link)->address != address || (context && (*link)->context != context)))
        link = &(*link)->next;
    return link;
}

bool ipc_imports_add(const struct export_record *record, uint64_t base,
                     const struct context *context)
{
    any_imported = true;
    state_lock();
    struct import **link = find(base + record->offset, context);
    struct import *import = *link ? *link : calloc(1, sizeof *import);
    if (import) {
        /* The newest goes first: an older one that it overlaps is of a block since freed. */
        *link = import->next;
        *import =
            (struct import){.next = imports,
                            .address = base + record->offset,
                            .size = record->size,
                            .slab_base = base,
                            .serial = import->opens ? import->serial : ++state.tracker.last_serial,
                            .context = context,
                            .opens = import->opens + 1};
        imports = import;
    }
    state_change_layout();
    state_unlock();
    return import;
}

LOCKED static void unlink_import(struct import **link)
{
    struct import *import = *link;
    *link = import->next;
    free(import);
}

uint64_t ipc_imports_close(uint64_t address)
{
    state_lock();
    struct import **link = find(address, NULL), *import = *link;
    bool is_last = import && !--import->opens;
    if (import)
        address = import->slab_base;
    if (is_last) {
        unlink_import(link);
        state_change_layout();
    }
    state_unlock();
    return address;
}

void ipc_imports_locate(uint64_t address, struct location *location)
{
    if (!any_imported)
        return;
    uint64_t low = location->base, high = low + location->size;
    state_lock();
    const struct import *import = imports;
    for (; import && address - import->address >= import->size; import = import->next)
        if (import->address > address)
            high = import->address < high ? import->address : high;
        else if (import->address + import->size > low)
            low = import->address + import->size;
    *location = import ? (struct location){.in_block = true,
                                           .base = import->address,
                                           .size = import->size,
                                           .serial = import->serial}
                       : (struct location){.base = low, .size = high - low};
    state_unlock();
}

void ipc_imports_forget(const struct context *context)
{
    for (struct import **link = &imports; *link;)
        if ((*link)->context == context)
            unlink_import(link);
        else
            link = &(*link)->next;
}
