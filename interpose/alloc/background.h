/* The library's one thread, which samples the footprint between the program's calls. */
#pragma once

/* After each new context; it starts once. By then the driver has threads of its own. */
void background_start(void);
