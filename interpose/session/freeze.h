/* Stopping the other threads for good, in a process that is about to die. Signal-safe. */
#pragma once

#include <stdbool.h>

/* Call it once, from the handler of handled_signal. Some threads stop late, as after a slow write,
 * and some never: io_uring's workers, a main thread that has ended, or all without /proc. */
void freeze_other_threads(int handled_signal);

bool freeze_has_stopped(int thread);
