#include "interpose/alloc/neighbours.h"

#include "interpose/base/process.h"
#include "interpose/driver/driver.h"
#include "interpose/driver/nvml.h"
#include "interpose/session/mailbox.h"
#include "interpose/state/state.h"
#include "report/io/strings.h"
#include "report/io/writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

/* Some programs probe by failing, and a stopped neighbour would cost each of those the whole wait.
 * So for a while after one, the wait is only for those that answer at once. */
enum { PATIENCE_MS = 500, SHORT_PATIENCE_MS = 20, WARY_MS = 5000 };

static void put_uuid(struct writer *writer, const CUuuid *uuid)
{
    put(writer, " ");
    for (size_t i = 0; i < sizeof uuid->bytes; i++)
        print(writer, "%02lx", (unsigned long)(unsigned char)uuid->bytes[i]);
}

bool neighbours_ask_to_trim(int device)
{
    static _Atomic uint64_t wary_until_ms;
    char request[LONGEST_REQUEST];
    struct writer writer = writer_for_string(request, sizeof request);
    CUuuid uuid;
    put(&writer, "trim");
    if (device >= 0 && driver.cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS)
        put_uuid(&writer, &uuid);
    bool is_wary = process_time_ms() < wary_until_ms;
    unsigned answered;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (mailbox_ask_all(request, is_wary ? SHORT_PATIENCE_MS : PATIENCE_MS, &answered) && !is_wary)
        wary_until_ms = process_time_ms() + WARY_MS;
    pthread_setcancelstate(cancel_state, NULL);
    return answered;
}

bool neighbours_request_names(const char *words, const CUuuid *uuid)
{
    char own[LONGEST_REQUEST];
    struct writer writer = writer_for_string(own, sizeof own);
    put_uuid(&writer, uuid);
    return !*words || same_text(words, own);
}

void neighbours_list(int number, struct neighbours *largest)
{
    const struct device *device = &state.devices[number];
    struct nvml_processes *processes = device->nvml_pid ? malloc(sizeof *processes) : NULL;
    bool is_listed = processes && nvml_list(device->nvml, processes);
    for (unsigned i = 0; is_listed && i < processes->count; i++) {
        const struct nvml_process *process = &processes->list[i];
        if (process->pid != device->nvml_pid && nvml_find(processes, process->pid))
            neighbours_add(largest, process->pid, process->bytes);
    }
    free(processes);
    /* In a container these are the host's pids, which mean other processes here. */
    if (device->nvml_pid == (unsigned)getpid())
        neighbours_name(largest);
}

void neighbours_name(struct neighbours *largest)
{
    for (struct neighbour *each = largest->list;
         each < largest->list + MAX_NEIGHBOURS && each->bytes; each++) {
        char path[32];
        struct writer writer = writer_for_string(path, sizeof path);
        print(&writer, "/proc/%u/comm", each->pid);
        int descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0)
            continue;
        if (read(descriptor, each->name, sizeof each->name - 1) > 0)
            each->name[strcspn(each->name, "\n")] = '\0';
        close(descriptor);
    }
}
