"""The Thrust policy and the in-kernel arena. Each section yields its targets."""

from tests.bench.contenders import RMM_POOL, Contender
from tests.bench.figures import speedup_target


def sorts(session):
    default = Contender("thrust::cuda::par", "plain", ("malloc",))
    ours = Contender("cudapool::par", "defaults", ("stream_api",))
    no_stacks = Contender("cudapool::par, stacks off", "no stacks", ("stream_api",))
    rmm = Contender("rmm::exec_policy on a pool", "plain", RMM_POOL.allocators)
    note = (
        "Elapsed time over the sorts of 100,000 keys, each thread on a stream of its own. "
        "Every contender runs in nine processes."
    )
    rows = {"8 threads": ("thrust_sorts", 8)}
    (row,) = session.table("Thrust sorts", note, [default, ours, no_stacks, rmm], rows, 9).values()
    yield speedup_target("Thrust sorts on 8 streams, against RMM's policy", row[rmm], row[ours], 1)


def arena(session):
    heap = Contender("malloc in the kernel", "plain", ("malloc",))
    ours = Contender("cudapool::arena", "defaults", ("arena",))
    note = "Time of a kernel in which 100,000 threads allocate once each. Freeing is not timed."
    rows = {"64 B": ("in_kernel_uniform", 100000), "16 to 271 B": ("in_kernel_mixed", 100000)}
    for label, row in session.table("Allocation in kernels", note, [heap, ours], rows).items():
        yield speedup_target(f"Arena, {label}, against in-kernel malloc", row[heap], row[ours], 50)
