#include "interpose/entry/nvml_memory.h"

#include "interpose/alloc/view.h"
#include "interpose/base/options.h"
#include "interpose/driver/elf_symbols.h"
#include "interpose/session/session.h"
#include "interpose/state/entry_guard.h"
#include "report/io/strings.h"

#include <stdlib.h>

enum { NVML_FUNCTION_NOT_FOUND = 13, NVML_UUID_BYTES = 96 };

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo(void *gpu, struct nvml_memory *memory);
int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct nvml_memory_v2 *memory);

bool nvml_memory_is_corrected(void)
{
    /* Reading the options early would miss those that the program has yet to set. */
    if (!getenv("CUDAPOOL_LIMIT") && !getenv("CUDAPOOL_JOB_LIMIT"))
        return false;
    session_read_options();
    return options.mode != MODE_OFF && options_lower_limit(1) != NO_LIMIT;
}

/* NVML spells it GPU-, or MIG-, and then digits in groups. */
static bool read_uuid(void *gpu, CUuuid *uuid)
{
    int (*get_uuid)(void *, char *, unsigned) = objects_find("nvmlDeviceGetUUID");
    char text[NVML_UUID_BYTES] = "";
    if (!get_uuid || get_uuid(gpu, text, sizeof text))
        return false;
    const char *digits = text + strcspn(text, "-");
    for (size_t i = 0; i < sizeof uuid->bytes; i++, digits += 2) {
        digits += *digits == '-';
        if (strspn(digits, "0123456789abcdef") < 2)
            return false;
        uuid->bytes[i] = (char)strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
    }
    return true;
}

static bool correct(void *gpu, unsigned long long *total, unsigned long long *free_bytes)
{
    ENTRY_GUARD(false);
    CUuuid uuid;
    if (!nvml_memory_is_corrected() || !read_uuid(gpu, &uuid))
        return false;
    struct memory_view view = view_of_gpu(&uuid, (struct memory_view){*free_bytes, *total});
    *total = view.total;
    *free_bytes = view.free;
    return true;
}

static int forward(const char *name, void *gpu, void *memory)
{
    int (*query)(void *, void *) = objects_find(name);
    return query ? query(gpu, memory) : NVML_FUNCTION_NOT_FOUND;
}

EXPORT int nvmlDeviceGetMemoryInfo(void *gpu, struct nvml_memory *memory)
{
    int result = forward(__func__, gpu, memory);
    if (!result && correct(gpu, &memory->total, &memory->free))
        memory->used = memory->total - memory->free;
    return result;
}

EXPORT int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct nvml_memory_v2 *memory)
{
    int result = forward(__func__, gpu, memory);
    if (!result && correct(gpu, &memory->total, &memory->free)) {
        memory->used = memory->total - memory->free;
        memory->reserved = 0;
    }
    return result;
}

extern __typeof__(nvmlDeviceGetMemoryInfo) local_memory_info
    __attribute__((alias("nvmlDeviceGetMemoryInfo"), visibility("hidden")));
extern __typeof__(nvmlDeviceGetMemoryInfo_v2) local_memory_info_v2
    __attribute__((alias("nvmlDeviceGetMemoryInfo_v2"), visibility("hidden")));

void *nvml_memory_export(const char *name)
{
    if (same_text(name, "nvmlDeviceGetMemoryInfo"))
        return (void *)local_memory_info;
    return same_text(name, "nvmlDeviceGetMemoryInfo_v2") ? (void *)local_memory_info_v2 : NULL;
}
