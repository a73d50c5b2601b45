"""What the library costs a program that it cannot help. Each section yields its targets."""

import contextlib
import importlib.util
import os
import subprocess
import sys
import time

from tests.bench.contenders import MALLOC, POOL
from tests.bench.figures import (
    KiB,
    Measurement,
    MiB,
    Target,
    duration,
    print_table,
    slowdown_target,
)
from tests.bench.session import PROGRAMS
from tests.bench.worker import WorkerError, finish_together, launch_arguments

TORCH_PROGRAM = "import torch; print(torch.ones(1000, device='cuda').sum().item())"


def bystanders(session):
    rows = {
        "cudaMallocAsync of 1 GiB, a kernel and a 256 B pair": ("mixed_with_async", 256, 11),
        "cudaMallocAsync of 1 GiB, a kernel and a 4 MiB pair": ("mixed_with_async", 4 * MiB, 5),
        "a 4 KiB copy beside 12 allocating threads": ("copy_beside_threads", 12, 3),
    }
    results = session.table("Beside the pool", "Time for one round.", [MALLOC, POOL], rows)
    for (label, row), at_most in zip(results.items(), (0, 0, 1)):
        yield slowdown_target(label, row[POOL], row[MALLOC], at_most)


def no_allocation(session):
    """Processes differ by about as much as the target, so each side has several, taking turns."""
    sides = {"plain": None, "cudapool": {}, "plain again": None}
    requests = {
        "empty kernel launch": "launches none 0",
        "4 KiB copy on the device": f"device_copies none {4 * KiB}",
        "16 MiB upload": f"uploads none {16 * MiB}",
    }
    results = {label: {side: Measurement() for side in sides} for label in requests}
    every = [measurement for row in results.values() for measurement in row.values()]
    core = {max(os.sched_getaffinity(0))}
    with session.attempt("programs that never allocate", *every), contextlib.ExitStack() as stack:
        workers = [
            (side, stack.enter_context(session.start_worker(settings)))
            for side, settings in list(sides.items()) * 3
        ]
        for _, worker in workers:
            worker.wait_until_ready()
            os.sched_setaffinity(worker.process.pid, core)
        for label, request in requests.items():
            for side, worker in workers + workers[::-1]:
                results[label][side].add(worker.ask(request))
        finish_together([worker for _, worker in workers])
    note = "Time for one call. The two plain columns differ by noise alone."
    rows = [[label, *row.values()] for label, row in results.items()]
    print_table("Programs that never allocate", note, ["", *sides], rows)
    yield from hook_cost(session)


def hook_cost(session):
    """Finer than a comparison of processes, so this is what the target is judged by."""
    rows = {
        label: session.measure([POOL], "hook_cost", count)[POOL]
        for label, count in {"empty kernel launch": 0, "4 KiB copy on the device": 4 * KiB}.items()
    }
    note = "Time through the hooks over time past them, in 1,000 alternating bursts of one process."
    cells = [
        [label, each.absent or f"{each.median:.4f} ±{each.spread:.1%}"]
        for label, each in rows.items()
    ]
    print_table("What the hooks cost", note, ["", "ratio"], cells)
    for label, each in rows.items():
        measure, change = f"No allocation: {label}", each.median - 1
        target = Target.judge(
            measure, "at most 1% slower", change, lambda c: c <= 0.01, "{:+.2%}".format
        )
        yield target if "launch" in label else Target(measure, "none", target.figure, "")


def time_process(command, settings):
    start = time.perf_counter()
    try:
        ended = subprocess.run(
            **launch_arguments(command, settings), capture_output=True, timeout=60
        )
    except subprocess.TimeoutExpired as error:
        raise WorkerError(str(error)) from None
    seconds = time.perf_counter() - start
    said = ended.stderr.decode(errors="replace")
    if ended.returncode or (settings is not None and "cudapool" not in said):
        raise WorkerError(f"no report, or status {ended.returncode}\n{said[-1500:]}")
    return seconds


def time_both(session, name, command, turns):
    plain, pooled = Measurement(), Measurement()
    with session.attempt(f"start-up of {name}", plain, pooled):
        for _ in range(turns):
            plain.samples.append(time_process(command, None))
            pooled.samples.append(time_process(command, {}))
    return plain, pooled


def startup(session):
    ordinary = time_both(session, "a Thrust program", [PROGRAMS / "ordinary"], 7)
    torch = [Measurement(absent="needs torch")] * 2
    if importlib.util.find_spec("torch"):
        torch = time_both(session, "PyTorch", [sys.executable, "-c", TORCH_PROGRAM], 3)
    rows = [["a Thrust program with a leak", *ordinary], ["PyTorch", *torch]]
    note = "Wall time of a whole short process, the exit report included."
    print_table("Start-up and exit", note, ["", "plain", "cudapool"], rows)
    for (name, plain, pooled), limit in zip(rows, (0.1, 1)):
        measure, goal = f"Start-up plus exit report, {name}", f"at most {duration(limit)} more"
        added = pooled.median - plain.median
        yield Target.judge(measure, goal, added, lambda s, most=limit: s <= most, duration)
