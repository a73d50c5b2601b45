"""Measures libcudapool beside its peers on a real GPU, and prints Markdown tables.

A missed target is a result. The exit status is non-zero only if a measurement failed.
"""

import argparse
import dataclasses
import os
import sys
import time
from pathlib import Path

from tests import harness
from tests.bench import headers, overhead, patterns, streams, tensors, whole_programs
from tests.bench.figures import print_table
from tests.bench.session import PROGRAMS, Session
from tests.gpu.device import require_gpu

SECTIONS = (
    patterns.contenders,
    patterns.fixed,
    patterns.churn,
    patterns.growing,
    patterns.threads,
    patterns.busy,
    patterns.pinned,
    patterns.scale,
    streams.server,
    streams.driver_pool,
    streams.many_streams,
    headers.sorts,
    headers.arena,
    whole_programs.pipeline,
    whole_programs.resnet,
    tensors.tensors,
    overhead.bystanders,
    overhead.no_allocation,
    overhead.startup,
)


def parse_options():
    names = [section.__name__ for section in SECTIONS]
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench", description=__doc__)
    parser.add_argument("filters", nargs="*", help="parts of these names: " + ", ".join(names))
    parser.add_argument(
        "--traces", type=Path, metavar="FOLDER", help="save traces of the whole programs there"
    )
    options = parser.parse_args()
    for text in options.filters:
        if not any(text in name for name in names):
            parser.error(f"no section's name contains {text!r}; there are " + ", ".join(names))
    return options


def main():
    options = parse_options()
    gpu = require_gpu()
    for path in (harness.LIBRARY, PROGRAMS / "worker", PROGRAMS / "ordinary"):
        if not path.exists():
            sys.exit(f"{path} is missing; run `make all benchmarks`.")
    if options.traces:
        options.traces.mkdir(parents=True, exist_ok=True)
    print(f"# Benchmarks on {gpu}, {os.cpu_count()} CPU cores\n")
    print("Cells: median ± half the interquartile range (peak reserved memory, if known).")
    targets, durations = [], []
    with Session(options.traces) as session:
        for section in SECTIONS:
            if not options.filters or any(text in section.__name__ for text in options.filters):
                start = time.monotonic()
                targets += section(session)
                durations.append(f"{section.__name__} {time.monotonic() - start:.0f} s")
    for number, failure in enumerate(session.failures):
        # One cause tends to spoil many measurements, so the later ones get a line each.
        print(f"\nFAILED: {failure if number < 5 else failure.splitlines()[0]}")
    if targets:
        header = ["Measure", "Target", "Measured", "Verdict"]
        note = "A ratio is the median over paired bursts of this run, with its 90% interval."
        print_table("Targets", note, header, map(dataclasses.astuple, targets))
    print("\nTime taken: " + ", ".join(durations))
    return 1 if session.failures else 0


if __name__ == "__main__":
    sys.exit(main())
