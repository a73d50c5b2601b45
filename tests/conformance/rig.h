/* What the cases share: the primary context, kernels, blocks with neighbours, and pending work. */
#ifndef CONFORMANCE_RIG_H
#define CONFORMANCE_RIG_H

#include "case.h"

/* Long enough that a call which should wait, and does not, returns first. */
#define BRIEFLY_NS 30000000

struct kernels {
    CUfunction slow_fill, count_wrong, large_stack, fault;
};

extern CUcontext primary;
extern struct kernels kernels; /* the primary context's */

/* Retains the primary context, makes it current and loads the kernels. Needed again after a reset.
 */
void rig_start(void);
struct kernels load_kernels(void);

CUdeviceptr allocate(size_t size);
void *allocate_pinned(size_t size, unsigned flags);
CUstream new_stream(void);            /* non-blocking */
bool create_green(CUgreenCtx *green); /* skips the case where the driver makes none */
CUcontext enter_green(CUgreenCtx green);
bool is_live(CUdeviceptr address);
int device_attribute(CUdevice_attribute attribute);
unsigned long long pointer_attribute(CUpointer_attribute attribute, CUdeviceptr address);

/* A block that a pool will serve from the middle of a slab it already holds. */
struct row {
    CUdeviceptr before, block, after;
    size_t size;
};
struct row row_allocate(size_t size);
void row_free_neighbours(struct row row);
void row_free(struct row row);

/* Sizes are in bytes and cover whole 32-bit words. */
void launch_fill(CUdeviceptr block, size_t size, uint32_t value, uint64_t delay_ns,
                 CUstream stream);
void launch_count_wrong(CUdeviceptr block, size_t size, uint32_t value, CUdeviceptr total,
                        CUstream stream);

/* Waits for the context, then reads the block back. */
bool holds_only(CUdeviceptr block, size_t size, uint32_t value);

/* A kernel in flight on its own stream, whose end the host sees without a driver call. A BRIEF one
 * is for calls that should wait. A HELD one runs until pending_end, so that a call which should not
 * wait can take its time; it gives up after a few seconds. */
enum duration { BRIEF, HELD };
struct pending {
    CUstream stream;
    struct signals *signals;
};
struct pending pending_start(enum duration duration);
struct pending pending_start_on(CUstream stream, CUfunction slow_fill, enum duration duration);
bool pending_is_done(struct pending pending);
void pending_end(struct pending pending);

/* Runs a function to its end on a new thread, which has no current context. */
void on_new_thread(void (*function)(void *), void *argument);

uint64_t random_next(uint64_t *state);
size_t random_below(uint64_t *state, size_t limit);

/* From 2^low up to 2^high, each doubling equally likely. */
size_t random_size(uint64_t *state, int low, int high);

#endif
