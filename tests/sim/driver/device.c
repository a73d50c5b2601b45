#include "device.h"

#include "../cudasim.h"
#include "call.h"
#include "context.h"
#include "machine.h"
#include "mempool.h"

#include <stdio.h>

static size_t used[SIM_MAX_DEVICES];

CUresult sim_device_check(CUdevice device)
{
    bool exists = device >= 0 && device < sim_settings()->devices;
    return exists ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static size_t bytes_left(CUdevice device)
{
    size_t taken = sim_settings()->neighbour + sim_machine_others(device) + used[device];
    return sim_settings()->memory > taken ? sim_settings()->memory - taken : 0;
}

CUresult sim_device_charge(CUdevice device, size_t bytes)
{
    if (bytes > bytes_left(device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    sim_machine_publish(device, used[device] += bytes);
    return CUDA_SUCCESS;
}

void sim_device_refund(CUdevice device, size_t bytes)
{
    sim_machine_publish(device, used[device] -= bytes);
}

void cudasim_device_memory(int device, size_t *free_bytes, size_t *total_bytes)
{
    pthread_mutex_lock(&sim_lock);
    *free_bytes = bytes_left(device);
    *total_bytes = sim_settings()->memory;
    pthread_mutex_unlock(&sim_lock);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(uuid);
    SIM_TRY(sim_device_check(device));
    cudasim_device_uuid(device, (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

size_t cudasim_process_bytes(int device)
{
    pthread_mutex_lock(&sim_lock);
    size_t bytes = used[device] + sim_mempool_spare(device);
    pthread_mutex_unlock(&sim_lock);
    return bytes;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(id && length > 0);
    SIM_TRY(sim_device_check(device));
    snprintf(id, (size_t)length, "0000:%02x:00.0", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(count);
    *count = sim_settings()->devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(device);
    SIM_TRY(sim_device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(name && length > 0);
    SIM_TRY(sim_device_check(device));
    snprintf(name, (size_t)length, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(bytes);
    SIM_TRY(sim_device_check(device));
    *bytes = sim_settings()->memory;
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return SIM_MULTIPROCESSORS;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
        return 512;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return 1;
    default:
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(value && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    SIM_TRY(sim_device_check(device));
    *value = attribute_value(attribute);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer)
{
    SIM_ENTER(SIM_DRIVER);
    SIM_REQUIRE(can_access);
    SIM_TRY(sim_device_check(device));
    SIM_TRY(sim_device_check(peer));
    *can_access = device != peer;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    SIM_ENTER(SIM_HEALTHY);
    if (free_bytes)
        *free_bytes = bytes_left(sim_current()->device);
    if (total_bytes)
        *total_bytes = sim_settings()->memory;
    return CUDA_SUCCESS;
}
