/* The devices and their memory budgets. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include <cuda.h>

enum { SIM_MULTIPROCESSORS = 132 };

CUresult sim_device_check(CUdevice device);
CUresult sim_device_charge(CUdevice device, size_t bytes);
void sim_device_refund(CUdevice device, size_t bytes);

#endif
