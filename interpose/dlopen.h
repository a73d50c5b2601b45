/* Loads that would leave our exports out of an object's sight. Our dlopen and dlmopen, in
 * trampolines.S, ask these where to go. */
#ifndef INTERPOSE_DLOPEN_H
#define INTERPOSE_DLOPEN_H

#include "interpose/routing.h"

struct route route_dlopen(const char *name, int mode, uintptr_t unused, const void *caller);
struct route route_dlmopen(void);

#endif
