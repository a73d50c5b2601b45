#include "interpose/base/thread.h"

__thread struct thread this_thread;
