#include "interpose/base/watch.h"

#include "interpose/base/process.h"
#include "interpose/base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>

alignas(64) atomic_uint watches;
void (*_Atomic watch_handler)(unsigned met);

void watch_notify(unsigned met)
{
    void (*handler)(unsigned) = watch_handler;
    if (!handler || process_is_forked || this_thread.holds_lock || this_thread.is_background)
        return;
    int saved = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    handler(met);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
}
