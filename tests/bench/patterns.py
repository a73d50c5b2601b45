"""Patterns of allocation and free, for every contender. Each section yields its targets."""

import math

from tests.bench.contenders import (
    EVERYONE,
    MALLOC,
    NO_STACKS,
    PEERS,
    POOL,
    STREAM_API,
    Contender,
)
from tests.bench.figures import GiB, KiB, MiB, Target, print_table, size, speedup_target, times

PAIR = "Time for one allocation and one free."
CLOSE_RACE_TURNS = 11


def contenders(session):
    sizes = (4 * KiB, 4 * MiB)
    probes = [session.measure(EVERYONE, "waits_on_free", count) for count in sizes]
    rows = [
        [each.name, each.settings]
        + [
            probe[each].absent or ("yes" if probe[each].extras["waits"] else "no")
            for probe in probes
        ]
        for each in EVERYONE
    ]
    note = (
        "The first four run an unmodified program; the others need source changes. "
        "Waiting is measured, by freeing a block that a kernel is using."
    )
    header = ["", "Settings", *(f"Free of {size(count)} waits" for count in sizes)]
    print_table("Contenders", note, header, rows)
    return ()


def fixed(session):
    floor = session.measure([MALLOC], "idle_synchronize", 0, CLOSE_RACE_TURNS)[MALLOC]
    sizes = (256, 64 * KiB, MiB, 4 * MiB, 64 * MiB, GiB)
    rows = {"256 B beside a live block": ("fixed_size_with_neighbour", 256)}
    rows.update({size(count): ("fixed_size", count) for count in sizes})
    rows["4 MiB"] += (CLOSE_RACE_TURNS,)
    note = f"{PAIR} An idle `cuCtxSynchronize`, the floor for a free that waits, takes {floor}."
    row = session.table("Fixed sizes", note, EVERYONE, rows, turns=3)["4 MiB"]
    for at_least in (40, 70):
        yield speedup_target(
            "4 MiB pair, defaults, against cudaMalloc", row[MALLOC], row[POOL], at_least
        )
    ratio = row[NO_STACKS].median / floor.median
    measure = "4 MiB pair, stacks off, in idle synchronises"
    yield Target.judge(measure, "at most 1.4x", ratio, lambda r: r <= 1.4)


def lead_over_peers(measure, goal, row, ours, meets):
    """A peer that is absent can still beat us, so only a miss is certain without it."""
    present = [peer for peer in PEERS if not row[peer].absent]
    best = min(present, key=lambda peer: row[peer].median, default=None)
    lead = row[best].median / row[ours].median if best else math.nan
    target = Target.judge(measure, goal, lead, meets, lambda r: f"{times(r)} ({best.name})")
    if target.verdict == "met" and len(present) < len(PEERS):
        target.verdict = "not measured against every peer"
    return target


def churn(session):
    note = "Time to free a random live block and allocate one of 256 B to 4 MiB, log-uniform."
    rows = {f"{count:,} live": ("churn", count) for count in (1, 1000, 20000)}
    rows["1 live"] += (CLOSE_RACE_TURNS,)
    results = session.table("Churn", note, EVERYONE, rows, turns=3)
    for label in list(results)[1:]:
        measure = f"Churn, {label}, defaults, against the best peer"
        yield lead_over_peers(measure, "above 1x", results[label], POOL, lambda r: r > 1)
    for label, row in results.items():
        measure = f"Churn, {label}, stream API, against the best peer"
        yield lead_over_peers(measure, "at least 2x", row, STREAM_API, lambda r: r >= 2)


def growing(session):
    note = f"{PAIR} Eight buffers grow by half in turn, from 4 KiB."
    session.table("Growing buffers", note, EVERYONE, {"to 64 MiB": ("growing_buffers", 64 * MiB)})
    return ()


def threads(session):
    note = "Elapsed time over the 4 MiB pairs of all threads together."
    rows = {count: ("many_threads", count) for count in (1, 2, 4, 8, 16)}
    row = session.table("Threads", note, EVERYONE, rows)[16]
    yield speedup_target("16 threads, defaults, against cudaMalloc", row[MALLOC], row[POOL], 50)


def busy(session):
    rows = {
        "a pair and a 20 us kernel on its block": ("kernel_on_block", 4 * MiB),
        "a pair beside an unrelated 500 us kernel": ("kernel_on_other_stream", 4 * MiB),
    }
    note = "Blocks of 4 MiB. The first row includes the kernel; the second is the host's time only."
    session.table("A busy GPU", note, EVERYONE, rows)
    return ()


def pinned(session):
    plain = Contender("cudaMallocHost", "plain", ("malloc_host",))
    pooled = Contender("cudapool", "defaults", ("malloc_host",))
    rows = {size(count): ("fixed_size", count) for count in (4 * KiB, MiB, 64 * MiB)}
    row = session.table("Pinned host memory", PAIR, [plain, pooled], rows, turns=3)["1 MiB"]
    yield speedup_target("Pinned 1 MiB pair, against cudaMallocHost", row[plain], row[pooled], 500)
