/* The little of NVML that gives a process's memory. A neighbour always shares the GPU. */
#include "../cudasim.h"

#include <stdbool.h>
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

static char devices[16];
static bool in_container;

int nvmlInit_v2(void)
{
    const char *setting = getenv("CUDASIM_NVML");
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
    if (*count < 2)
        return TOO_SMALL;
    size_t bytes = cudasim_process_bytes((int)((char *)handle - devices));
    /* In a container, the neighbour's number on the host can be our own inside it. */
    list[0] =
        (struct process){.pid = in_container ? (unsigned)getpid() : NEIGHBOUR, .bytes = 1 << 30};
    list[1] = (struct process){.pid = in_container ? HOST_PID : (unsigned)getpid(), .bytes = bytes};
    *count = bytes ? 2 : 1;
    return 0;
}
