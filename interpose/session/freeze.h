/* Stopping the other threads for good, in a process that is about to die. Signal-safe. */
#pragma once

#include <stdbool.h>

/* Call it once, from the handler of handled_signal. False if some thread may still be running, as
 * when /proc is missing. */
bool freeze_other_threads(int handled_signal);
