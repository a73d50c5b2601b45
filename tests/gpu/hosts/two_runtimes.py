"""Two versions of the CUDA runtime in one process, each freeing the other's blocks."""

import ctypes
import os

from scenario import run_scenario


def allocate(runtime, size):
    block = ctypes.c_void_p()
    assert runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(size)) == 0
    return block


def allocate_and_leak():
    old, new = ctypes.CDLL(os.environ["TEST_CUDART_12"]), ctypes.CDLL("libcudart.so.13")
    for maker, other in [(old, new), (new, old)] * 20:
        block = allocate(maker, 4 << 20)
        print(other.cudaMemset(block, 1, ctypes.c_size_t(4 << 20)), other.cudaFree(block))
    lost = ctypes.c_void_p()
    print(old.cudaMalloc(ctypes.byref(lost), ctypes.c_size_t(5000011)))  # @forgotten


if __name__ == "__main__":
    run_scenario(allocate_and_leak)
