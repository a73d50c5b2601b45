"""What it costs to see each tensor, with PyTorch's cache on."""

import contextlib
import importlib.util
import itertools
import os

from tests.bench.figures import Measurement, plain_figure, print_table, slowdown_target
from tests.bench.whole_programs import TORCH_STEPS
from tests.bench.worker import Worker, finish_together, launch_arguments

STEPS_IN_A_BURST = {"resnet": 3, "generate": 1, "compiled": 8}
SETUPS = {
    "plain": (None, []),
    "cudapool": ({}, []),
    "_record_memory_history": (None, ["--history"]),
}
COPIES = 4  # each process keeps a speed of its own
TURNS = 15


def start(settings, flags):
    arguments = launch_arguments([*TORCH_STEPS, *STEPS_IN_A_BURST, *flags], settings)
    # Many processes compile at once, and each would start a compiler for every core.
    arguments["env"]["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    return Worker(arguments, patience=180)


def measure(rows):
    cores = sorted(os.sched_getaffinity(0))[-2:]  # for the main thread and the backward pass
    with contextlib.ExitStack() as stack:
        teams = [
            [stack.enter_context(start(*each)) for each in SETUPS.values()] for _ in range(COPIES)
        ]
        workers = list(itertools.chain(*teams))
        for worker in workers:
            worker.wait_until_ready()
            for thread in os.listdir(f"/proc/{worker.process.pid}/task"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), cores)
        for _, team, model in itertools.product(range(TURNS), teams, rows):
            for worker, measurement in zip(team, rows[model]):
                answer = worker.ask(f"{model} {STEPS_IN_A_BURST[model]}")
                measurement.add({**answer, "reserved": 0})
        finish_together(workers)


def tensors(session):
    installed = all(map(importlib.util.find_spec, ("torch", "torchvision", "transformers")))
    absent = "" if installed else "needs torch, torchvision and transformers"
    rows = {model: [Measurement(absent=absent) for _ in SETUPS] for model in STEPS_IN_A_BURST}
    if installed:
        with session.attempt("tensors", *itertools.chain(*rows.values())):
            measure(rows)
    note = "A training step of ResNet-18, four tokens from GPT-2, and a step of a compiled network."
    print_table("Tensors", note, ["", *SETUPS], [[model, *row] for model, row in rows.items()])
    for model, (plain, pooled, recorded) in rows.items():
        yield slowdown_target(f"Tensors seen, {model}", pooled, plain, 0.03)
        yield plain_figure(f"_record_memory_history, {model}", recorded, plain)
