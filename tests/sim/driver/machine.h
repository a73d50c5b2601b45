/* The devices as several processes share them. */
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include <stddef.h>

void sim_machine_publish(int device, size_t own_bytes);
size_t sim_machine_others(int device);

#endif
