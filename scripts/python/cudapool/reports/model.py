"""The JSON report as types. docs/report.schema.json says what each key means.

These declarations drive the reader: a field without a default is required, and an `int` may not
be negative.
"""

from collections.abc import Mapping
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple, NewType, Optional

SCHEMA = 1

Signed = NewType("Signed", int)
Address = NewType("Address", int)  # a number or a string such as "0x7f00"


class Frame(NamedTuple):
    function: Optional[str] = None
    short: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None
    module: Optional[str] = None
    offset: Optional[Address] = None
    folded: bool = False
    wrapper: bool = False


Stack = tuple[Frame, ...]


class Site(NamedTuple):
    kind: str
    bytes: int
    blocks: int
    stack: Stack
    space: str = ""
    device: Signed = Signed(0)
    scope: Optional[str] = None
    library: Optional[str] = None
    released_by_reset: bool = False
    size_unknown: bool = False
    owner: Optional[str] = None
    pattern: Optional[str] = None
    summed_sites: int = 0
    handle_of: Optional[str] = None
    bytes_per_second: int = 0
    floor_bytes: tuple[int, ...] = ()
    segment: bool = False


class Point(NamedTuple):
    time_ms: int
    live_bytes: int
    end_bytes: int
    reserved_bytes: int = 0


class Total(NamedTuple):
    space: str
    device: Signed
    peak_bytes: int
    live_bytes: int = 0
    allocations: int = 0
    frees: int = 0
    peak_time_ms: int = 0
    limit_bytes: Optional[int] = None
    capacity_bytes: Optional[int] = None
    timeline: tuple[Point, ...] = ()
    kept_bytes: int = 0


class Memory(NamedTuple):
    kind: str
    device: Signed
    allocations: int
    frees: int
    live_bytes: int
    peak_bytes: int


class Slab(NamedTuple):
    address: Address
    bytes: int
    used: tuple[tuple[int, int], ...] = ()


class Pool(NamedTuple):
    kind: str
    device: Signed
    peak_reserved_bytes: int
    driver_allocations: int
    requests: int = 0
    hits: int = 0
    reserved_bytes: int = 0
    idle_bytes: int = 0
    estimated_saved_us: Signed = Signed(0)
    least_saved_us: int = 0
    most_saved_us: int = 0
    reuses: Optional[int] = None
    slabs: tuple[Slab, ...] = ()
    slabs_omitted: int = 0


class LibraryShare(NamedTuple):
    space: str
    device: Signed
    bytes: int
    library: Optional[str] = None


class Error(NamedTuple):
    type: str
    times: int = 1
    address: Optional[Address] = None
    bytes: Optional[int] = None
    cause: Optional[str] = None
    stack: Stack = ()
    allocated_at: Stack = ()
    freed_at: Stack = ()


class Arena(NamedTuple):
    name: str
    device: Signed
    capacity_bytes: int
    peak_bytes: int


class Part(NamedTuple):
    name: str
    bytes: int
    estimated: bool = False
    stack: Stack = ()


class Moment(NamedTuple):
    bytes: int = 0
    unexplained_bytes: int = 0
    parts: tuple[Part, ...] = ()


class Footprint(NamedTuple):
    """At its peak."""

    device: Signed
    bytes: int = 0
    driver_bytes: Optional[int] = None
    unexplained_bytes: int = 0
    parts: tuple[Part, ...] = ()
    end: Moment = Moment()


class Cache(NamedTuple):
    framework: str
    device: Signed
    seen: bool = False
    allocations: int = 0
    live_bytes: int = 0
    live_blocks: int = 0
    peak_bytes: int = 0
    workspace_bytes: int = 0
    reserved_bytes: int = 0
    peak_reserved_bytes: int = 0


class Tensors(NamedTuple):
    live_bytes: int = 0
    caches: tuple[Cache, ...] = ()
    peak: tuple[Site, ...] = ()
    live: tuple[Site, ...] = ()
    growth: tuple[Site, ...] = ()


class Report(NamedTuple):
    """Once read, `growth` has the rows of `tensors.growth` too."""

    memory: tuple[Memory, ...]
    pools: tuple[Pool, ...]
    leaks: tuple[Site, ...]
    peak: tuple[Site, ...]
    errors: tuple[Error, ...]
    version: str = ""
    program: str = ""
    pid: Optional[int] = None
    host: str = ""
    rank: Optional[int] = None
    ended_by: str = "exit"
    signal: Optional[int] = None
    duration_ms: int = 0
    age_ms: int = 0
    fails_gate: bool = False
    complete: bool = True
    not_checked: Optional[str] = None
    options: Mapping[str, str] = MappingProxyType({})
    warnings: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    leaked_bytes: int = 0
    leaked_blocks: int = 0
    totals: tuple[Total, ...] = ()
    kept: tuple[Site, ...] = ()
    suppressed: tuple[Site, ...] = ()
    churn: tuple[Site, ...] = ()
    peak_by_library: tuple[LibraryShare, ...] = ()
    errors_omitted: int = 0
    arenas: tuple[Arena, ...] = ()
    arenas_omitted: int = 0
    growth: tuple[Site, ...] = ()
    objects: tuple[Site, ...] = ()
    history: tuple[Site, ...] = ()
    history_times_ms: tuple[int, ...] = ()
    footprint: tuple[Footprint, ...] = ()
    tensors: Tensors = Tensors()


BLOCK_LISTS = ("leaks", "peak", "kept", "suppressed", "churn", "growth", "objects")
SITE_LISTS = (*BLOCK_LISTS, "tensors.peak", "tensors.live")
TENSOR_KINDS = ("tensor", "cupy_array")

# Fields named apart from their key, because every tuple already has a `count`.
KEY_OF_FIELD = {"times": "count"}


def site_list(report: Report, name: str) -> tuple[Site, ...]:
    sites: tuple[Site, ...] = attrgetter(name)(report)
    return sites


def peak_holders(report: Report) -> tuple[Site, ...]:
    """With the tensors in place of the segments that held them."""
    return (*report.tensors.peak, *(site for site in report.peak if not site.segment))


def space_of(kind: str) -> str:
    return kind if kind in ("managed", "pinned", "gl") else "gpu"


def is_checked(report: Report) -> bool:
    return report.complete and not report.not_checked and not report.age_ms


def error_count(report: Report) -> int:
    return sum(error.times for error in report.errors) + report.errors_omitted
