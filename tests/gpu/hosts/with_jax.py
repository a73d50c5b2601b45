"""JAX programs."""

import os

import jax
import numpy
from scenario import leak, run_scenario


def compute():
    assert jax.default_backend() == "gpu", jax.devices()
    step = jax.jit(lambda values: (values * 3 + 1) % 1009)
    host = numpy.arange(200000, dtype=numpy.int32)
    values = jax.device_put(host)
    for _ in range(20):
        values, host = step(values), (host * 3 + 1) % 1009
        assert (numpy.asarray(values) == host).all()
        print(host.sum())


def compute_and_leak():
    compute()
    # Whole granules, because XLA may round the request up to them.
    leak(jax.device_put(numpy.zeros(6 << 20, numpy.uint8)).block_until_ready())  # @forgotten


if __name__ == "__main__":
    # By default JAX takes three quarters of the GPU, which other tests are using.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    run_scenario(compute, compute_and_leak)
