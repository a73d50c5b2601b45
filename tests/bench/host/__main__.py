"""Measures the pool and the tracker alone: a random free and an allocation of 256 B to 4 MiB."""

import argparse
import json
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests import harness

PROGRAM = harness.BUILD / "bench" / "host"
LIVE_BLOCKS = [1_000, 10_000, 100_000, 1_000_000]
ROUNDS = 9
FLAT_RATIO = 1.10
MOST_HOST_BYTES = 256
ROW = "{:>11}  {:>8}  {:>13}  {:>17}  {:>16}"


def churn(live_blocks, rounds, tool=()):
    result = harness.run([*tool, PROGRAM, live_blocks, rounds], preload=(), simulated=False)
    if result.returncode:
        sys.exit(result.stderr.strip() or f"{PROGRAM} ended with status {result.returncode}")
    return json.loads(result.stdout)


def count_with_callgrind(live_blocks):
    """Instructions for each call."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "profile"
        tool = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        tool += ["--toggle-collect=take_steps*"]
        # Starting late is far quicker, but needs valgrind's header when the program is built.
        for at_start in ("no", "yes"):
            run = churn(live_blocks, 1, [*tool, f"--instr-atstart={at_start}"])
            total = int(re.search(r"^totals: (\d+)", profile.read_text(), re.MULTILINE)[1])
            if total:
                return total / run["calls_in_round"]
    return None


def count_instructions(live_blocks, run):
    """Instructions for each call, and what counted them; or None, and why."""
    if run["instructions"]:
        return run["instructions"] / (ROUNDS * run["calls_in_round"]), "perf_event_open"
    if harness.EMULATOR or not shutil.which("valgrind"):
        return None, "there is no hardware counter, and no valgrind for this program"
    count = count_with_callgrind(live_blocks)
    return count, "callgrind" if count else "callgrind counted nothing"


def verdict(is_met):
    return "met" if is_met else "MISSED"


def main():
    parser = argparse.ArgumentParser(prog="bench-host", description=__doc__)
    parser.add_argument("live_blocks", type=int, nargs="*", default=LIVE_BLOCKS)
    sizes = parser.parse_args().live_blocks
    print(ROW.format("live blocks", "ns/call", "least to most", "instructions/call", "bytes/block"))
    counts, footprints = [], []
    for live_blocks in sizes:
        run = churn(live_blocks, ROUNDS)
        times = sorted(ns / run["calls_in_round"] for ns in run["round_ns"])
        count, counter = count_instructions(live_blocks, run)
        counts.append(count)
        footprints.append(run["host_bytes"] / live_blocks)
        cells = [f"{statistics.median(times):.1f}", f"{times[0]:.0f} to {times[-1]:.0f}"]
        cells += [f"{count:.1f}" if count else "-", f"{footprints[-1]:.1f}"]
        print(ROW.format(f"{live_blocks:,}", *cells), flush=True)

    print()
    if all(counts):
        ratio = max(counts) / min(counts)
        print(
            f"Instructions for each call flat: {verdict(ratio <= FLAT_RATIO)} (most is {ratio:.2f}"
            f" times least, and may be {FLAT_RATIO:.2f}; by {counter})"
        )
    else:
        print(f"Instructions for each call flat: not measured ({counter})")
    if all(footprints):
        ratio = max(footprints) / MOST_HOST_BYTES
        print(
            f"At most {MOST_HOST_BYTES} host bytes for each block: {verdict(ratio <= 1)}"
            f" (most is {ratio:.2f} times that; by malloc's own count)"
        )
    else:
        print("Host bytes for each block: not measured (this malloc keeps no count)")


if __name__ == "__main__":
    main()
