/* The library's one thread. It ticks while the program makes calls or something is due, answers
 * requests, and otherwise sleeps until the next call. */
#pragma once

/* After a context has been made. Only the first call does anything. */
void background_start(void);
