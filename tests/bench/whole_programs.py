"""Whole programs that allocate in a loop. Each section yields its targets."""

import contextlib
import importlib.util
import math
import sys
from pathlib import Path

from tests.bench.contenders import EVERYONE, MALLOC, POOL
from tests.bench.figures import (
    Measurement,
    MiB,
    Target,
    print_table,
    size,
    slowdown_target,
    speedup_target,
)
from tests.bench.worker import Worker, finish_together, launch_arguments

TORCH_STEPS = [sys.executable, Path(__file__).parent / "programs/torch_steps.py"]
PIPELINE_RECORDS = 4000000


def pooling_targets(program, pooled, plain_peak):
    reuse = pooled.extras.get("reuse")
    reuse = math.nan if reuse is None else reuse
    measure = f"{program}, reuse once warm"
    yield Target.judge(measure, "at least 99%", reuse, lambda r: r >= 0.99, "{:.2%}".format)
    allowed = int(1.25 * plain_peak) + 64 * MiB
    goal = f"at most 1.25 x {size(plain_peak)} + 64 MiB = {size(allowed)}"
    reserved = pooled.reserved if pooled.reserved and plain_peak else math.nan
    yield Target.judge(f"{program}, peak reserved", goal, reserved, lambda r: r <= allowed, size)


def record_trace(session, name, start, request):
    """In a process of its own, because writing a trace would slow the timed one down."""
    if session.traces:
        settings = {"CUDAPOOL_TRACE": session.traces / f"{name}.csv"}
        with session.attempt(f"trace of {name}"), start(settings) as worker:
            worker.ask(request)


def pipeline(session):
    note = "Time to generate, filter, sort and group one batch of 250,000 to 4,000,000 records."
    rows = {"one batch": ("thrust_pipeline", PIPELINE_RECORDS)}
    (row,) = session.table("Thrust pipeline", note, EVERYONE, rows, turns=2).values()
    checksums = {each.name: row[each].extras["checksum"] for each in row if not row[each].absent}
    if len(set(checksums.values())) > 1:
        session.failures.append(f"the pipeline's results differ: {checksums}")
    request = f"thrust_pipeline malloc {PIPELINE_RECORDS}"
    record_trace(session, "thrust_pipeline", session.start_worker, request)
    yield from pooling_targets("Thrust pipeline", row[POOL], row[MALLOC].reserved)


def start_resnet(settings, cached=False):
    arguments = launch_arguments([*TORCH_STEPS, "resnet"], settings)
    arguments["env"].pop("PYTORCH_NO_CUDA_MEMORY_CACHING", None)
    if not cached:
        arguments["env"]["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    return Worker(arguments, patience=90)


def measure_resnet(session, setups):
    if not all(map(importlib.util.find_spec, ("torch", "torchvision"))):
        return [Measurement(absent="needs torch and torchvision") for _ in setups]
    measurements = [Measurement() for _ in setups]
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(start_resnet(*setup)) for setup in setups.values()]
        # The first turn only waits for all to be ready.
        for turn in range(25):
            for name, worker, measurement in zip(setups, workers, measurements):
                if not measurement.absent:
                    with session.attempt(f"ResNet-18, {name}", measurement):
                        worker.wait_until_ready()
                        if turn:
                            measurement.add(worker.ask("resnet 4"))
        finish_together(workers)
    record_trace(session, "resnet18", start_resnet, "resnet 4")
    return measurements


def resnet(session):
    setups = {
        "cache off": (None, False),
        "cache off, cudapool": ({}, False),
        "cache off, ordered": ({"CUDAPOOL_FREE": "ordered"}, False),
        "cache off, thread": ({"CUDAPOOL_FREE": "thread"}, False),
        "cache off, deferred": ({"CUDAPOOL_FREE": "deferred"}, False),
        "ordered, stacks off": ({"CUDAPOOL_FREE": "ordered", "CUDAPOOL_STACK_DEPTH": "0"}, False),
        "PyTorch's own allocator": (None, True),
    }
    plain, pooled, *modes, _, cached = row = measure_resnet(session, setups)
    requested = pooled.extras.get("requested", 0)
    note = (
        "One training step, batch 32. With the cache off, the program's requests peak at "
        f"{size(requested)}. That stands for the plain peak, which the driver's rounding raises."
    )
    print_table("ResNet-18 in PyTorch", note, ["", *setups], [["one step", *row]])
    yield speedup_target("ResNet-18 step, defaults, against cache off", plain, pooled, 2.2)
    best = min(modes, key=lambda mode: mode.median)
    yield slowdown_target("ResNet-18 step, best mode, against PyTorch's own", best, cached, 0.03)
    goal, reserved = f"at most PyTorch's {size(cached.reserved)}", best.reserved or math.nan
    measure = "ResNet-18, best mode, peak reserved"
    yield Target.judge(measure, goal, reserved, lambda r: r <= cached.reserved, size)
    yield from pooling_targets("ResNet-18", pooled, requested)
