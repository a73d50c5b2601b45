/* A moment at which the background thread can make real frees.
 *
 * The driver's free waits for all work of the context, and meanwhile blocks every other thread's
 * launches and copies. Beside a long kernel that would stall the program, and beside one that waits
 * for a later launch it would hang it. So the program's submissions are held at a gate, for a
 * bounded time, and the frees are made only if the GPU falls idle within it. */
#pragma once

#include "interpose/base/watch.h"

#include <stdbool.h>

/* Waits, holding nothing up, for the work so far on a device, or for PINNED_MEMORY on all. */
bool quiet_await(int device, unsigned patience_ms);

/* If true, no work is queued or can be, and no capture begins, until quiet_end. */
bool quiet_begin(int device, unsigned patience_ms);
void quiet_end(void);

/* For a thread that has met the gate. */
void quiet_wait_at_gate(void);

/* Around a submission that may spend long in the driver before its work is queued. */
void quiet_begin_slow_submission(void);
void quiet_end_slow_submission(void);
