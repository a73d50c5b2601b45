/* cuGetProcAddress in both its forms, and the names of errors. All work before cuInit. */
#include "../cudasim.h"
#include "call.h"
#include "exports.h"

#undef cuGetProcAddress
CUresult cuGetProcAddress(const char *, void **, int, cuuint64_t);

static CUresult look_up(const char *name, void **function, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult *outcome)
{
    SIM_REQUIRE(name && function && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    *function = NULL;
    SIM_REQUIRE(version <= sim_settings()->version);
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    *function = sim_exports_find(name, version, per_thread);
    if (*function)
        *outcome = CU_GET_PROC_ADDRESS_SUCCESS;
    else if (sim_exports_find(name, sim_settings()->version, per_thread))
        *outcome = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    else
        *outcome = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    static struct sim_counter counter = {.name = __func__};
    sim_count(&counter);
    CUdriverProcAddressQueryResult outcome;
    SIM_TRY(look_up(name, function, version, flags, &outcome));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *outcome)
{
    static struct sim_counter counter = {.name = __func__};
    sim_count(&counter);
    CUdriverProcAddressQueryResult unwanted;
    return look_up(name, function, version, flags, outcome ? outcome : &unwanted);
}

void *cudasim_private_lookup(const char *name, int version)
{
    return sim_exports_find(name, version, false);
}

#define ERROR(name, text)                            \
    {                                                \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, text \
    }

static const struct error {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(NO_DEVICE, "no device"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(MAP_FAILED, "mapping failed"),
    ERROR(ALREADY_MAPPED, "resource already mapped"),
    ERROR(UNSUPPORTED_LIMIT, "limit not supported"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "peer access not supported"),
    ERROR(INVALID_GRAPHICS_CONTEXT, "invalid graphics context"),
    ERROR(OPERATING_SYSTEM, "operating system call failed"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "not possible in the present state"),
    ERROR(NOT_FOUND, "not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access already enabled"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access not enabled"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "host memory already registered"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "host memory not registered"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not permitted during stream capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "stream capture invalidated by an earlier error"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "legacy stream would depend on a capturing stream"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "stream capture ended on the wrong thread"),
    ERROR(UNKNOWN, "unknown error"),
};

static const struct error *find_error(CUresult code)
{
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return NULL;
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    SIM_REQUIRE(name);
    const struct error *error = find_error(code);
    *name = error ? error->name : NULL;
    return error ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    SIM_REQUIRE(text);
    const struct error *error = find_error(code);
    *text = error ? error->text : NULL;
    return error ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
