/* Pending GPU work. Work that nothing holds back runs at once in the caller; the rest runs later,
 * on a thread that starts when first needed. */
#ifndef SIM_QUEUE_H
#define SIM_QUEUE_H

#include <cuda.h>
#include <stdbool.h>

/* The work submitted up to some moment to one stream, or to a whole context. */
struct sim_mark {
    uint64_t stream_id;
    CUcontext context;
    uint64_t last_work;
};

struct sim_work {
    /* Runs under the lock; may be NULL. An error becomes the context's sticky fault. */
    CUresult (*run)(const uint64_t *arguments);
    uint64_t arguments[11];
    CUhostFn host_function; /* runs without the lock, given arguments[0] */
    struct sim_mark after;
    uint64_t duration_ns;
    CUdeviceptr gate;         /* a word that, once set, cuts the duration short */
    CUdeviceptr graph_memory; /* what a graph's allocation node stands for */
    /* The queue's own. */
    uint64_t number;
    uint64_t due_ns;
    struct sim_work *next;
};

struct sim_mark sim_mark_context(CUcontext context);
struct sim_mark sim_mark_stream(CUstream stream);

/* Copies the work. */
CUresult sim_queue_submit(CUstream stream, const struct sim_work *work);
bool sim_queue_reached(struct sim_mark mark);

/* These two drop the lock while they wait. */
void sim_queue_wait(struct sim_mark mark);
void sim_queue_wait_for_notice(void);
void sim_queue_notify(void);

#endif
