"""Patterns of allocation and free, for every contender. Each section yields its targets."""

import math

from tests.bench.contenders import (
    DEFERRED,
    EVERYONE,
    MALLOC,
    NO_STACKS,
    PEERS,
    POOL,
    STREAM_API,
    Contender,
)
from tests.bench.figures import (
    GiB,
    KiB,
    MiB,
    Ratio,
    Target,
    plain_figure,
    print_table,
    size,
    speedup_target,
)

PAIR = "Time for one allocation and one free."
CLOSE_RACE_TURNS = 21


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
        "The first five run an unmodified program; the others need source changes. "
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
    yield speedup_target("4 MiB pair, defaults, against cudaMalloc", row[MALLOC], row[POOL], 70)
    yield plain_figure("4 MiB pair, stacks on against stacks off", row[POOL], row[NO_STACKS])


def lead_over_peers(measure, goal, row, ours, meets):
    """A peer that is absent can still beat us, so only a miss is certain without it."""
    present = [peer for peer in PEERS if not row[peer].absent]
    best = min(present, key=lambda peer: row[peer].median, default=None)
    lead = Ratio(row[best], row[ours]) if best else math.nan
    target = Target.judge(measure, goal, lead, meets, lambda r: f"{r.as_times()}, {best.name}")
    if target.verdict == "met" and len(present) < len(PEERS):
        target.verdict = "not measured against every peer"
    return target


def churn(session):
    note = "Time to free a random live block and allocate one of 256 B to 4 MiB, log-uniform."
    rows = {f"{count:,} live": ("churn", count) for count in (1, 1000, 20000)}
    rows["1 live"] += (9,)
    rows["1,000 live"] += (9,)
    results = session.table("Churn", note, EVERYONE, rows, turns=3)
    for label in list(results)[1:]:
        for ours in POOL, DEFERRED:
            measure = f"Churn, {label}, {ours.name}, against the best peer"
            yield lead_over_peers(measure, "above 1x", results[label], ours, lambda r: r > 1)
    for label, row in results.items():
        measure = f"Churn, {label}, stream API, against the best peer"
        yield lead_over_peers(measure, "at least 2x", row, STREAM_API, lambda r: r >= 2)


def scale(session):
    rows = {f"{count:,} live": ("small_churn", count) for count in (1000, 100000)}
    note = "Churn with blocks of 256 B to 64 KiB, so that 100,000 fit any GPU."
    few, many = session.table("Scale", note, [POOL, DEFERRED], rows, turns=5).values()
    for each in POOL, DEFERRED:
        measure = f"A call at 100,000 live blocks over one at 1,000, {each.name}"
        ratio = Ratio(many[each], few[each])
        yield Target.judge(measure, "at most 3x", ratio, lambda r: r <= 3, Ratio.as_times)


def growing(session):
    note = f"{PAIR} Eight buffers grow by half in turn, from 4 KiB."
    session.table("Growing buffers", note, EVERYONE, {"to 64 MiB": ("growing_buffers", 64 * MiB)})
    return ()


def threads(session):
    note = "Elapsed time over the 4 MiB pairs of all threads together."
    rows = {count: ("many_threads", count) for count in (1, 4, 16)}
    row = session.table("Threads", note, EVERYONE, rows, turns=2)[16]
    yield speedup_target("16 threads, defaults, against cudaMalloc", row[MALLOC], row[POOL], 50)


def busy(session):
    rows = {
        "a pair and a 20 us kernel on its block": ("kernel_on_block", 4 * MiB),
        "a pair beside an unrelated 500 us kernel": ("kernel_on_other_stream", 4 * MiB),
    }
    note = "Blocks of 4 MiB. The first row includes the kernel; the second is the host's time only."
    _, row = session.table("A busy GPU", note, EVERYONE, rows, turns=9).values()
    measure = "A pair beside a busy GPU, deferred, against the best peer"
    yield lead_over_peers(measure, "above 1x", row, DEFERRED, lambda r: r > 1)


def pinned(session):
    plain = Contender("cudaMallocHost", "plain", ("malloc_host",))
    pooled = Contender("cudapool", "defaults", ("malloc_host",))
    rows = {size(count): ("fixed_size", count) for count in (4 * KiB, MiB, 64 * MiB)}
    row = session.table("Pinned host memory", PAIR, [plain, pooled], rows, turns=3)["1 MiB"]
    yield speedup_target("Pinned 1 MiB pair, against cudaMallocHost", row[plain], row[pooled], 500)
