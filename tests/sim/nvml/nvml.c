/* The little of NVML that gives a GPU's and a process's memory. A neighbour always shares the GPU.
 */
#include "../cudasim.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9, NEIGHBOUR = 4000001, HOST_PID = 4000002 };

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned instances[2];
};

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **handle);
int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, struct process *list);

int nvmlDeviceGetUUID(void *handle, char *text, unsigned size);
int nvmlDeviceGetMemoryInfo(void *handle, unsigned long long memory[3]);
int nvmlDeviceGetMemoryInfo_v2(void *handle, unsigned long long memory[5]);

static char devices[16];
static _Atomic bool is_slow;
static _Atomic bool in_container; /* each GPU starts NVML again, while another is sampled */

int nvmlInit_v2(void)
{
    const char *setting = getenv("CUDASIM_NVML");
    is_slow = setting && !strcmp(setting, "slow");
    in_container = setting && !strcmp(setting, "container");
    return setting && !strcmp(setting, "broken") ? NO_DRIVER : 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **handle)
{
    unsigned long bus = strtoul(id + strlen("0000:"), NULL, 16);
    *handle = &devices[bus % sizeof devices];
    return bus < sizeof devices ? 0 : NOT_FOUND;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, struct process *list)
{
    unsigned room = *count;
    if (room < 2)
        return TOO_SMALL;
    if (is_slow)
        usleep(80000);
    size_t bytes = cudasim_process_bytes((int)((char *)handle - devices));
    /* In a container, the neighbour's number on the host can be our own inside it. */
    list[0] =
        (struct process){.pid = in_container ? (unsigned)getpid() : NEIGHBOUR, .bytes = 1 << 30};
    list[1] = (struct process){.pid = in_container ? HOST_PID : (unsigned)getpid(), .bytes = bytes};
    *count = bytes ? 2 : 1;
    for (int place = 0; place < CUDASIM_MAX_PROCESSES; place++) {
        int pid = cudasim_other_process(place, (int)((char *)handle - devices), &bytes);
        if (pid && *count == room)
            return TOO_SMALL;
        if (pid)
            list[(*count)++] = (struct process){.pid = (unsigned)pid, .bytes = bytes};
    }
    return 0;
}

int nvmlDeviceGetUUID(void *handle, char *text, unsigned size)
{
    unsigned char uuid[16];
    cudasim_device_uuid((int)((char *)handle - devices), uuid);
    int used = snprintf(text, size, "GPU");
    for (int i = 0; i < 16; i++)
        used += snprintf(text + used, size - (unsigned)used, "%s%02x",
                         !i || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", uuid[i]);
    return 0;
}

/* Total, free and used. */
int nvmlDeviceGetMemoryInfo(void *handle, unsigned long long memory[3])
{
    size_t free_bytes, total;
    cudasim_device_memory((int)((char *)handle - devices), &free_bytes, &total);
    memcpy(memory, (unsigned long long[]){total, free_bytes, total - free_bytes},
           3 * sizeof *memory);
    return 0;
}

/* A version, then total, reserved, free and used. */
int nvmlDeviceGetMemoryInfo_v2(void *handle, unsigned long long memory[5])
{
    nvmlDeviceGetMemoryInfo(handle, memory + 2);
    memory[1] = memory[2];
    memory[2] = 0;
    return 0;
}
