"""Who is measured, in which process and with which settings."""

from dataclasses import dataclass

# The processes: None is without the library, otherwise it is preloaded with these variables.
PROCESSES = {
    "plain": None,
    "defaults": {},
    "no stacks": {"CUDAPOOL_STACK_DEPTH": "0"},
    "ordered": {"CUDAPOOL_FREE": "ordered"},
    "thread": {"CUDAPOOL_FREE": "thread"},
    "deferred": {"CUDAPOOL_FREE": "deferred"},
}


@dataclass(frozen=True)
class Contender:
    name: str
    process: str
    allocators: tuple  # the worker's names for its set-ups; the fastest one is shown
    settings: str = ""

    @property
    def needs_rmm(self):
        return self.allocators[0].startswith("rmm")


MALLOC = Contender("cudaMalloc", "plain", ("malloc",), "no library")
POOL = Contender("cudapool", "defaults", ("malloc",), "preloaded, defaults: free waits, stacks on")
NO_STACKS = Contender("stacks off", "no stacks", ("malloc",), "preloaded, `CUDAPOOL_STACK_DEPTH=0`")
ORDERED = Contender("ordered", "ordered", ("malloc",), "preloaded, `CUDAPOOL_FREE=ordered`")
THREAD = Contender("thread", "thread", ("malloc",), "preloaded, `CUDAPOOL_FREE=thread`")
DEFERRED = Contender("deferred", "deferred", ("malloc",), "preloaded, `CUDAPOOL_FREE=deferred`")
STREAM_API = Contender(
    "stream API", "no stacks", ("stream_api",), "`cudapool_malloc_async`, stacks off"
)
MALLOC_ASYNC = Contender(
    "cudaMallocAsync", "plain", ("malloc_async",), "release threshold at maximum"
)
CUB = Contender("CUB", "plain", ("cub",), "powers of two from 256 B, no cap on the cache")
RMM_POOL = Contender(
    "RMM pool",
    "plain",
    ("rmm_pool", "rmm_pool+per_thread"),
    "1.25 times the need up front; the faster of own and per-thread streams",
)
RMM_ARENA = Contender(
    "RMM arena",
    "plain",
    ("rmm_arena", "rmm_arena+per_thread"),
    "twice the need up front; the faster of own and per-thread streams",
)

PEERS = (MALLOC_ASYNC, CUB, RMM_POOL, RMM_ARENA)
EVERYONE = (MALLOC, POOL, NO_STACKS, ORDERED, DEFERRED, STREAM_API, *PEERS)
