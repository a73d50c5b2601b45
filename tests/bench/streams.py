"""Programs with many threads or streams. Each section yields its targets."""

import math

from tests.bench.contenders import (
    DEFERRED,
    MALLOC,
    MALLOC_ASYNC,
    ORDERED,
    PEERS,
    POOL,
    STREAM_API,
    THREAD,
)
from tests.bench.figures import (
    KiB,
    Measurement,
    MiB,
    Target,
    duration,
    print_table,
    size,
    slowdown_target,
    speedup_target,
)


def latencies(measurement):
    values = [extras["short_median"] for extras in measurement.all_extras]
    return Measurement(values, values, absent=measurement.absent)


def server(session):
    contenders = [MALLOC, POOL, ORDERED, THREAD, DEFERRED, *PEERS[:3]]
    results = {count: session.measure(contenders, "server", count, turns=7) for count in (8, 16)}
    rows = [
        [each.name]
        + [
            row[each].absent
            or f"{1 / row[each].median:,.0f}, {duration(latencies(row[each]).median)}"
            + (f" ({size(row[each].reserved)})" if row[each].reserved else "")
            for row in results.values()
        ]
        for each in contenders
    ]
    note = "Requests a second, and the median short request. One worker in four serves long ones."
    print_table("A server", note, ["", *(f"{count} workers" for count in results)], rows)
    for count, row in results.items():
        for ours in THREAD, DEFERRED:
            name, peer = f"Server, {count} workers, {ours.name}", row[MALLOC_ASYNC]
            yield speedup_target(f"{name}: throughput of cudaMallocAsync's", peer, row[ours], 0.97)
            short = latencies(row[ours]), latencies(peer)
            yield slowdown_target(f"{name}: short requests", *short, 0.1)
            if count == 8:
                reserved = row[ours].reserved or math.nan
                goal = "at most 512 MiB"
                yield Target.judge(
                    f"{name}: reserved", goal, reserved, lambda r: r <= 512 * MiB, size
                )


def driver_pool(session):
    """In new processes, where nothing has set a threshold."""
    results = {count: (Measurement(), Measurement()) for count in (4 * KiB, 4 * MiB, 256 * MiB)}
    with session.start_worker(None) as plain, session.start_worker({}) as pooled:
        for count, pair in list(results.items()) * 7:
            for worker, measurement in zip((plain, pooled), pair):
                with session.attempt("the driver's pool", measurement):
                    measurement.add(worker.ask(f"async_then_synchronize none {count}"))
    note = "Time for `cudaMallocAsync`, its free and a synchronisation, with no release threshold."
    rows = [[size(count), *pair] for count, pair in results.items()]
    print_table("The driver's pool", note, ["", "plain", "cudapool"], rows)
    yield speedup_target("cudaMallocAsync of 4 MiB, free and synchronise", *results[4 * MiB], 30)


def many_streams(session):
    note = "Time for an allocation of 4 KiB, one on each stream."
    rows = {"4,000 streams": ("many_streams", 4000)}
    (row,) = session.table("Many streams", note, [STREAM_API, MALLOC_ASYNC], rows).values()
    ours, theirs = row[STREAM_API].reserved, row[MALLOC_ASYNC].reserved
    ratio = ours / theirs if ours and theirs else math.nan
    measure = "4,000 streams: the stream API's memory over the driver's"
    yield Target.judge(measure, "at most 4x", ratio, lambda r: r <= 4)
