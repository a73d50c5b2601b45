/* The in-kernel arenas that the program has told the library about. */
#ifndef INTERPOSE_ARENAS_H
#define INTERPOSE_ARENAS_H

#include "report/snapshot.h"

/* Locked, if the lock can be had. */
void arenas_add_to(struct snapshot *snapshot);

#endif
