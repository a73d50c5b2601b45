/* Preloaded, counts the uses of the loader's lock, and can make each one slow. */
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

atomic_long loader_uses, loader_uses_open_to_signals, loader_hold_us;

typedef int visitor(struct dl_phdr_info *object, size_t size, void *data);

static int hold(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)object;
    (void)size;
    (void)data;
    usleep((useconds_t)loader_hold_us);
    return 1;
}

int dl_iterate_phdr(visitor *visit, void *data)
{
    int (*next)(visitor *, void *) = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    loader_uses++;
    loader_uses_open_to_signals += !sigismember(&blocked, SIGPROF);
    if (loader_hold_us)
        next(hold, NULL);
    return next(visit, data);
}
