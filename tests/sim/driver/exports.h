/* The table behind cuGetProcAddress. */
#ifndef SIM_EXPORTS_H
#define SIM_EXPORTS_H

#include <stdbool.h>

/* The newest form of a function that a CUDA version has, or NULL. */
void *sim_exports_find(const char *name, int version, bool per_thread);

#endif
