/* A stand-in for the driver that loads the real one at its first call, as WSL2's does. */
#include <dlfcn.h>
#include <stdint.h>

#define FORWARD(name)                                                            \
    int name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);   \
    int name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e)    \
    {                                                                            \
        __typeof__(name) *real = dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name); \
        return real(a, b, c, d, e);                                              \
    }

FORWARD(cuInit)
FORWARD(cuDriverGetVersion)
FORWARD(cuGetProcAddress)
FORWARD(cuGetProcAddress_v2)
FORWARD(cuDeviceTotalMem_v2)
FORWARD(cuDevicePrimaryCtxRetain)
FORWARD(cuCtxGetCurrent)
FORWARD(cuCtxSetCurrent)
FORWARD(cuMemAlloc_v2)
FORWARD(cuMemFree_v2)
