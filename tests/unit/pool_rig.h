/* Two pools of one group, on a backend that checks how it is used and can be made to fail. */
#ifndef TESTS_UNIT_POOL_RIG_H
#define TESTS_UNIT_POOL_RIG_H

#include "pool/pool.h"
#include "tests/unit/support.h"

enum { RIG_MAX_SLABS = 512 };

struct extent {
    uint64_t base, size;
};

struct rig {
    struct directory directory;
    struct pool_group group;
    struct pool pool, other;
    /* The backend. It never uses an address twice. */
    uint64_t capacity, held_bytes, next_address;
    int refusal; /* the status of every acquire, unless 0 */
    unsigned slab_count;
    struct extent slabs[RIG_MAX_SLABS];
};

struct rig *rig_create(uint64_t max_idle, uint64_t max_shared, uint64_t growth_bytes);

/* Takes a block or grows for it. Returns the pool's status. */
int rig_try(struct pool *pool, uint64_t size, uint64_t alignment, struct range **block);

/* The same in the first pool, and it must succeed and leave the group valid. */
struct range *rig_allocate(struct rig *rig, uint64_t size);

/* Frees and sheds, as the library does, and validates. */
void rig_free(struct rig *rig, struct range *block);

/* The validator is content, and the pool and the backend agree on what is held. */
void rig_validate(const struct rig *rig);

/* The backend's allocation that holds address, or NULL. */
const struct extent *rig_slab_at(const struct rig *rig, uint64_t address);

/* The memory goes, as with a context, and the pool is told. Returns what pool_forget does. */
uint64_t rig_forget(struct rig *rig, struct pool *pool);

#endif
