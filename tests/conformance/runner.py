"""Runs batches of conformance cases and splits their output by case."""

import contextlib
import os
import re
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests import harness

PROGRAM = harness.BUILD / "tests" / "conformance"


@dataclass(frozen=True)
class Case:
    batch: str
    name: str
    needs_waiting_free: bool


@dataclass(frozen=True)
class Setup:
    """How a batch is run. `options` are NAME=value words for the environment."""

    name: str
    options: str = ""
    preloaded: bool = True
    importer_preloaded: bool = True
    simulated: bool = True
    program: Path = PROGRAM

    def takes(self, case):
        if re.search("FREE=(thread|deferred)", self.options):
            return not case.needs_waiting_free and case.name != "pinned_free_is_a_barrier"
        falls_back = "CUDASIM_DRIVER_VERSION" in self.options
        waits = "CUDAPOOL_FREE=ordered" not in self.options or falls_back
        return waits or not case.needs_waiting_free

    def arguments(self, names, preloaded, extra):
        env = {"CUDASIM_DEVICES": 2, "CUDAPOOL_REPORT": "none", **extra}
        env.update(word.split("=") for word in self.options.split())
        preload = (harness.LIBRARY,) if preloaded else ()
        return harness.launch_arguments([self.program, *names], env, preload, self.simulated)


@dataclass
class Outcome:
    """What one case printed, and what went wrong whatever another run may say."""

    lines: list = field(default_factory=list)
    figures: dict = field(default_factory=dict)
    problems: list = field(default_factory=list)
    skipped: str = ""

    def read(self, line):
        label, _, rest = line.partition(": ")
        if label == "figure":
            name, value = rest.split()
            self.figures[name] = int(value)
        else:
            self.lines.append(line)
            if label == "skipped":
                self.skipped = rest
            elif label == "FAILED":
                self.problems.append(line)


def list_cases():
    listing = harness.run([PROGRAM, "--list"], preload=(), check=True).stdout
    rows = (line.split() for line in listing.splitlines())
    return [Case(batch, name, trait == "waiting") for batch, name, trait in rows]


@contextlib.contextmanager
def importer(setup):
    """Starts the second process of the IPC cases and gives the descriptor that reaches it."""
    ours, theirs = socket.socketpair()
    with theirs:
        peer = {"CONFORMANCE_PEER": theirs.fileno()}
        process = subprocess.Popen(
            **setup.arguments(["ipc_importer"], setup.importer_preloaded, peer),
            pass_fds=[theirs.fileno()],
            stdout=subprocess.DEVNULL,
        )
    try:
        with ours:
            yield ours.fileno()
        process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def run_process(setup, cases, timeout):
    """The output of one process, and why it ended badly: "" if it did not, None if it hung."""
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(importer(setup))] if cases[0].batch == "ipc" else []
        extra = {"CONFORMANCE_PEER": peers[0]} if peers else {}
        arguments = setup.arguments([case.name for case in cases], setup.preloaded, extra)
        try:
            result = subprocess.run(
                **arguments, pass_fds=peers, capture_output=True, timeout=timeout
            )
        except subprocess.TimeoutExpired as expired:
            return (expired.stdout or b"").decode(errors="replace"), None
    trouble = f"exit status {result.returncode}\n{result.stderr.decode(errors='replace')[-3000:]}"
    return result.stdout.decode(errors="replace"), trouble if result.returncode else ""


def split_by_case(output):
    outcomes = {}
    current = Outcome()
    for line in output.splitlines():
        if line.startswith("case: "):
            current = outcomes[line.removeprefix("case: ")] = Outcome()
        else:
            current.read(line)
    return outcomes


def keep(setup, batch, output):
    folder = os.environ.get("TEST_KEEP_OUTPUT")
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with open(Path(folder) / f"{batch}.{setup.name}.txt", "a", encoding="utf-8") as file:
            file.write(output)


def run_batch(setup, cases, timeout):
    """An Outcome for each case by name. After a crash the remaining cases get a new process."""
    outcomes = {}
    while cases:
        output, trouble = run_process(setup, cases, timeout)
        keep(setup, cases[0].batch, output)
        started = split_by_case(output)
        outcomes.update(started)
        cases = [case for case in cases if case.name not in started]
        problem = f"no end after {timeout} s" if trouble is None else trouble
        if problem and started:
            last = list(started.values())[-1]
            last.problems.append("\n".join([*last.lines[-3:], problem]))
        if trouble is None or not started:
            reason = f"not run: {problem}{'' if started else output}"
            outcomes.update({case.name: Outcome(problems=[reason]) for case in cases})
            break
    return outcomes
