/* Under a limit, NVML's memory query agrees with cudaMemGetInfo. */
#pragma once

#include <stdbool.h>

/* Our function for one of NVML's memory queries, or NULL for any other name. */
void *nvml_memory_export(const char *name);

/* Whether a limit makes ours answer differently. It may read the options. */
bool nvml_memory_is_corrected(void);
