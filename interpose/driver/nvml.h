/* What nvidia-smi knows of this process. NVML is loaded at run time, and may be absent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { NVML_MAX_PROCESSES = 512 };

struct nvml_processes {
    unsigned count;
    struct nvml_process {
        unsigned pid;
        unsigned long long bytes;
        unsigned instances[2];
    } list[NVML_MAX_PROCESSES];
};

/* NVML's handle for a CUDA device, or NULL. It uses the dynamic loader. */
void *nvml_open(int device);

bool nvml_list(void *handle, struct nvml_processes *processes);

/* NULL if the pid is not listed. */
const struct nvml_process *nvml_find(const struct nvml_processes *processes, unsigned pid);

/* NVML's pid for this process, or 0, from the lists on both sides of its first context. In a
 * container that is the host's number. */
unsigned nvml_identify(const struct nvml_processes *before, const struct nvml_processes *after);
