/* The other processes on a GPU. */
#pragma once

#include "report/oom.h"

#include <cuda.h>

/* Asks this user's preloaded ones to give back their idle memory on a device, or on EVERY_DEVICE.
 * True if any has answered. */
bool neighbours_ask_to_trim(int device);

/* Whether a request's words after "trim" take in this GPU. */
bool neighbours_request_names(const char *words, const CUuuid *uuid);

/* The largest, by NVML. */
void neighbours_list(int device, struct neighbours *largest);

/* Fills in the names of those that /proc shows. */
void neighbours_name(struct neighbours *largest);
