"""Runs pieces of code that are compiled and dropped in turn, as a notebook does. One leaks."""

import ctypes

cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
block = ctypes.c_uint64()
for number in range(20):
    exec(compile("cuda.cuMemAlloc_v2(ctypes.byref(block), 4096)", f"<cell-{number}>", "exec"))
    if number != 13:
        cuda.cuMemFree_v2(block)
