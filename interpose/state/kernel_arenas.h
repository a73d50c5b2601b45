/* The in-kernel arenas that the program has told the library about. */
#pragma once

#include "report/snapshot.h"

/* False if host memory is out. */
bool kernel_arenas_note(const char *name, int device, size_t capacity, size_t high_water);

/* With the lock, if it can be had. */
void kernel_arenas_add_to(struct snapshot *snapshot);
