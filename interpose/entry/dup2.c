/* Only the call tells a program that redirects stderr from one that closes it and opens a file. */
#include "interpose/base/compiler.h"
#include "interpose/driver/loader.h"
#include "report/io/streams.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

int __dup2(int source, int target);

static int (*next_dup2)(int source, int target) = __dup2;
static pid_t owner;

static void note_owner(void)
{
    owner = getpid();
}

/* Now, because dup2 is called from signal handlers and after vfork. */
__attribute__((constructor)) static void find_next_dup2(void)
{
    void *next = loader_dlsym(RTLD_NEXT, "dup2");
    if (next)
        next_dup2 = next;
    loader_clear_error();
    note_owner();
    pthread_atfork(NULL, NULL, note_owner);
}

EXPORT int dup2(int source, int target)
{
    int result = next_dup2(source, target);
    /* A child of vfork shares our memory, but not our descriptors. */
    if (result >= 0 && getpid() == owner)
        streams_note_redirection(result);
    return result;
}
