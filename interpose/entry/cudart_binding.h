/* Finding the caller's runtime. It may be RTLD_LOCAL, and a process may hold two versions. */
#pragma once

#include <stdbool.h>

#define RUNTIME_CALLS(CALL)            \
    CALL(cudaMalloc)                   \
    CALL(cudaFree)                     \
    CALL(cudaGLRegisterBufferObject)   \
    CALL(cudaGLUnregisterBufferObject) \
    CALL(cudaGraphicsGLRegisterBuffer) \
    CALL(cudaGraphicsGLRegisterImage)  \
    CALL(cudaGraphicsUnregisterResource)

enum runtime_call {
#define RUNTIME_ID(name) RUNTIME_##name,
    RUNTIME_CALLS(RUNTIME_ID) RUNTIME_EXPORT_COUNT,
    RUNTIME_GET_DEVICE = RUNTIME_EXPORT_COUNT, /* looked up, and not exported */
    RUNTIME_CALL_COUNT
};

bool runtime_exports(const char *name);

/* The function that code at caller would have bound without this library, or NULL. */
void *runtime_find(enum runtime_call call, const void *caller);
