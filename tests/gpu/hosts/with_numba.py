"""A Numba program."""

import numpy
from numba import cuda
from scenario import leak, run_scenario

# Some numba-cuda releases still use this name, which NumPy has dropped.
if not hasattr(numpy, "row_stack"):
    numpy.row_stack = numpy.vstack


@cuda.jit
def scale(values, factor):
    index = cuda.grid(1)
    if index < values.size:
        values[index] *= factor


def compute():
    host = numpy.arange(1024 * 256)
    for factor in range(40):
        values = cuda.to_device(host)
        scale[1024, 256](values, factor)
        result = values.copy_to_host()
        assert (result == host * factor).all()
        print(result.sum())


def compute_and_leak():
    compute()
    # Numba frees in batches. With none begun, the array that it gives up at exit is never freed.
    cuda.current_context().memory_manager.deallocations.clear()
    leak(cuda.device_array(3000017, dtype=numpy.uint8))  # @forgotten


if __name__ == "__main__":
    run_scenario(compute_and_leak)
