#include "interpose/driver/nvml.h"

#include "interpose/driver/driver.h"
#include "interpose/driver/loader.h"
#include "tracker/stacks/guard.h"

#include <dlfcn.h>
#include <unistd.h>

static int (*_Atomic list_processes)(void *handle, unsigned *count, struct nvml_process *list);

void *nvml_open(int device)
{
    char bus[32];
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL), *handle = NULL;
    if (library) {
        int (*start)(void) = loader_dlsym(library, "nvmlInit_v2");
        int (*find)(const char *, void **) =
            loader_dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
        list_processes = loader_dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3");
        if (!start || !find || !list_processes ||
            driver.cuDeviceGetPCIBusId(bus, sizeof bus, device) || start() || find(bus, &handle))
            handle = NULL;
    }
    loader_clear_error();
    return handle;
}

bool nvml_list(void *handle, struct nvml_processes *processes)
{
    processes->count = NVML_MAX_PROCESSES;
    /* A child forked now would inherit NVML's lock held. */
    guard_enter();
    bool is_listed = handle && !list_processes(handle, &processes->count, processes->list);
    guard_leave();
    if (!is_listed)
        processes->count = 0;
    return is_listed;
}

const struct nvml_process *nvml_find(const struct nvml_processes *processes, unsigned pid)
{
    /* Where it has no figure, as under WSL2, NVML gives all ones. */
    for (unsigned i = 0; i < processes->count; i++)
        if (processes->list[i].pid == pid && processes->list[i].bytes != ~0ULL)
            return &processes->list[i];
    return NULL;
}

unsigned nvml_identify(const struct nvml_processes *before, const struct nvml_processes *after)
{
    unsigned own = (unsigned)getpid(), newcomer = 0, newcomers = 0;
    for (unsigned i = 0; i < after->count; i++) {
        unsigned pid = after->list[i].pid;
        if (nvml_find(before, pid) || !nvml_find(after, pid))
            continue;
        if (pid == own)
            return own;
        newcomer = pid;
        newcomers++;
    }
    return newcomers == 1 ? newcomer : !newcomers && nvml_find(after, own) ? own : 0;
}
