"""Finds the GPU. Run as a module, it exits with the reason if there is none."""

import ctypes
import sys


def require_gpu():
    """Describes device 0, or exits. The driver stays open, so later processes start faster."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"No GPU: NVIDIA's driver cannot be loaded ({error}). `make test` needs none.")
    device, version, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDriverGetVersion(ctypes.byref(version))
    )
    if status:
        sys.exit(f"No GPU: the driver answered with error {status}. `make test` needs none.")
    major, minor = version.value // 1000, version.value % 1000 // 10
    return f"{name.value.decode()}, driver for CUDA {major}.{minor}"


if __name__ == "__main__":
    print(require_gpu())
