#include "machine.h"

#include "../cudasim.h"
#include "call.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process's memory returns once it has been reaped. */
static struct place {
    atomic_int pid;
    atomic_size_t bytes[SIM_MAX_DEVICES];
} * places, *own;
static unsigned long long identity;
static int first_device;

static bool is_alive(int pid)
{
    return pid && !kill(pid, 0);
}

static void attach(void)
{
    const char *path = getenv("CUDASIM_MACHINE"), *first = getenv("CUDASIM_FIRST_DEVICE");
    size_t size = CUDASIM_MAX_PROCESSES * sizeof *places;
    struct stat file;
    identity = (unsigned long long)getpid() << 40;
    first_device = first ? (int)strtol(first, NULL, 10) : 0;
    if (!path)
        return;
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0 || ftruncate(descriptor, (off_t)size) || fstat(descriptor, &file))
        abort();
    identity = file.st_ino;
    places = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    for (int i = 0; !own && i < CUDASIM_MAX_PROCESSES; i++) {
        int pid = places[i].pid;
        /* A negative pid takes the place while it is cleared. */
        if (pid >= 0 && !is_alive(pid) && atomic_compare_exchange_strong(&places[i].pid, &pid, -1))
            own = &places[i];
    }
    if (!own)
        abort();
    for (int device = 0; device < SIM_MAX_DEVICES; device++)
        own->bytes[device] = 0;
    own->pid = getpid();
}

static int physical(int device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return (first_device + device) % SIM_MAX_DEVICES;
}

void sim_machine_publish(int device, size_t own_bytes)
{
    device = physical(device);
    if (own)
        own->bytes[device] = own_bytes;
}

int cudasim_other_process(int place, int device, size_t *bytes)
{
    device = physical(device);
    int pid = places && &places[place] != own ? places[place].pid : 0;
    *bytes = pid > 0 ? places[place].bytes[device] : 0;
    return *bytes && is_alive(pid) ? pid : 0;
}

size_t sim_machine_others(int device)
{
    size_t sum = 0, bytes;
    (void)physical(device);
    for (int place = 0; places && place < CUDASIM_MAX_PROCESSES; place++)
        sum += cudasim_other_process(place, device, &bytes) ? bytes : 0;
    return sum;
}

void cudasim_device_uuid(int device, unsigned char uuid[16])
{
    memset(uuid, 0xa0 + physical(device), 16);
    memcpy(uuid, &identity, sizeof identity);
}
