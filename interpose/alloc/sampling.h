/* Taking a device's footprint, and measuring what a call adds to it. */
#pragma once

#include "interpose/driver/nvml.h"
#include "interpose/state/state.h"

/* A difference of two samples. Other threads, and without NVML other processes, disturb it. */
struct gauge {
    int device;
    bool is_started, is_valid;
    int64_t remainder;
};

/* Takes no sample if context is NULL, or if sampling has taken its share of the time. */
struct gauge gauge_start(const struct context *context);

/* Whatever the time taken, for a rare call that can take gigabytes. */
struct gauge gauge_start_always(const struct context *context);

/* The memory that has come since, and has no other explanation. False if the call was not measured:
 * bytes is then only the part that other samples happened to see. */
bool gauge_stop(const struct gauge *gauge, int64_t *bytes);

/* Around a call that may make a context. context is NULL if it did not. */
struct context_gauge {
    struct gauge gauge;
    struct nvml_processes *before;
};
struct context_gauge sampling_before_context(int device);
void sampling_after_context(struct context_gauge *gauge, struct context *context);

void sample_device(int device);
void sample_all_devices(void);

/* Divides the last total anew, once more of it is explained. */
void sample_again(int device);

/* After the driver has served an allocation: samples if this may be a new peak. */
void sample_if_grown(int device);

/* Takes the last samples, and waits a short while for other threads' to end. */
void sampling_end(void);
