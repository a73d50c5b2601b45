"""CuPy programs, with its own pools off and on."""

import cupy
import numpy
from scenario import leak, run_scenario


def compute():
    random = numpy.random.default_rng(1)
    for _ in range(20):
        host = random.integers(0, 1000, 200000)
        result = cupy.sort(cupy.asarray(host) * 3).get()
        assert (result == numpy.sort(host * 3)).all()
        print(result.sum())


def pool_lives_to_the_end():
    compute()
    leak(cupy.get_default_memory_pool())


def compute_and_leak():
    cupy.cuda.set_allocator(None)
    cupy.cuda.set_pinned_memory_allocator(None)
    compute()
    leak(cupy.empty(2000003, dtype=cupy.uint8))  # @forgotten


if __name__ == "__main__":
    run_scenario(compute_and_leak, pool_lives_to_the_end)
