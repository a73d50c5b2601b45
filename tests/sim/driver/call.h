/* What every driver call does first: count itself, fail on demand, take the lock, check state.
 * One lock guards the whole simulator. Only waiting for work drops it, so anything looked up before
 * a wait must be looked up again after it. */
#ifndef SIM_CALL_H
#define SIM_CALL_H

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { SIM_MAX_DEVICES = 16 };

struct sim_settings {
    int devices;
    size_t memory, neighbour;
    int version;
    uint64_t fail_call;
    CUresult fail_code;
    uint64_t delay_seed;
};

enum sim_needs {
    SIM_DRIVER = 0,             /* cuInit has run; always checked */
    SIM_CONTEXT = 1 << 0,       /* a live context is current */
    SIM_NO_FAULT = 1 << 1,      /* the current context, if any, has no sticky fault */
    SIM_NO_CAPTURE = 1 << 2,    /* the call is one that a capture's mode may forbid */
    SIM_UNLOCKED = 1 << 3,      /* touches only the calling thread's state */
    SIM_UNINITIALIZED = 1 << 4, /* may come before cuInit */
    SIM_HEALTHY = SIM_CONTEXT | SIM_NO_FAULT
};

struct sim_counter {
    const char *name;
    _Atomic uint64_t calls;
    struct sim_counter *next;
};

struct sim_call {
    CUresult status;
    bool locked;
    int saved_errno;
};

extern pthread_mutex_t sim_lock;

const struct sim_settings *sim_settings(void);
uint64_t sim_thread_id(void);
void sim_count(struct sim_counter *counter);
struct sim_call sim_enter(struct sim_counter *counter, unsigned needs);
void sim_leave(const struct sim_call *call);

/* Returns from the caller unless the expression gives CUDA_SUCCESS. */
#define SIM_TRY(expression)            \
    do {                               \
        CUresult tried = (expression); \
        if (tried != CUDA_SUCCESS)     \
            return tried;              \
    } while (0)

#define SIM_REQUIRE(condition) SIM_TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE)

/* The first statement of a driver call. The lock is held until the function returns. */
#define SIM_ENTER(needs)                                                                   \
    static struct sim_counter counter = {.name = __func__};                                \
    __attribute__((cleanup(sim_leave))) struct sim_call call = sim_enter(&counter, needs); \
    SIM_TRY(call.status)

#endif
