"""`cudapool tune`: times a program plainly and in each mode of freeing, and names the best."""

import contextlib
import hashlib
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from ..errors import CudapoolError
from ..reports.reader import read_report
from ..reports.text import size, table
from . import output, process, records, run
from .options import PREFIX, OptionTable

PLAIN = "plain"
# The least that a program can notice first, since that one wins a tie.
MODES = ("wait", "thread", "ordered", "deferred")
_LEAST_GAIN = 0.03
_TIE = 0.02


class Trial(NamedTuple):
    seconds: float
    status: int
    output_digest: bytes
    peak_bytes: Optional[int]


def tune(command: Sequence[str], runs: int, library: Path) -> int:
    OptionTable(library)  # refuses what is no library before anything has run
    trials: dict[str, list[Trial]] = {name: [] for name in (PLAIN, *MODES)}
    with records.private_folder() as folder:
        runner = _Runner(command, library, folder, 1 + runs * len(trials))
        # This also warms the caches that would slow whichever ran first.
        unpooled = runner.run("plain, to measure its memory", {"MODE": "track"})
        if unpooled.peak_bytes is None:
            raise CudapoolError(
                f"{command[0]} wrote no report (status {unpooled.status}): "
                "it makes no CUDA call, or ends without running exit handlers"
            )
        for _ in range(runs):
            for name, done in trials.items():
                done.append(runner.run(name, None if name == PLAIN else {"FREE": name}))
    trials[PLAIN] = [trial._replace(peak_bytes=unpooled.peak_bytes) for trial in trials[PLAIN]]
    output.show(_describe(command, trials))
    return 0


class _Runner:
    def __init__(self, command: Sequence[str], library: Path, folder: Path, count: int) -> None:
        self._command, self._folder, self._count, self._started = command, folder, count, 0
        self._preload = run.preload_list(os.environ.get("LD_PRELOAD", ""), library, folder)

    def run(self, name: str, settings: Optional[dict[str, str]]) -> Trial:
        """With no settings, the library is not loaded."""
        self._started += 1
        output.progress(
            f"run {self._started} of {self._count}: {name}", self._started == self._count
        )
        reports = self._folder / str(self._started)
        reports.mkdir()
        environment = process.original_environment()
        if settings is not None:
            files = {"JSON": str(reports / "%p.json"), "REPORT": "none", "LEAK_EXIT_CODE": "0"}
            environment |= {PREFIX + key: value for key, value in {**files, **settings}.items()}
            environment["LD_PRELOAD"] = self._preload
        digest, start = hashlib.sha256(), time.perf_counter()
        try:
            child = subprocess.Popen(
                self._command,
                env=environment,
                stdin=_same_input(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise CudapoolError(f"cannot run {self._command[0]}: {error.strerror}") from None
        with child:
            while child.stdout and (chunk := child.stdout.read(1 << 16)):
                digest.update(chunk)
        seconds = time.perf_counter() - start
        return Trial(seconds, child.returncode, digest.digest(), _peak_bytes(reports))


def _same_input() -> Optional[int]:
    """A file is read from its start each time. A pipe or a terminal could serve only one run."""
    with contextlib.suppress(OSError):
        if sys.stdin and not os.isatty(0):
            os.lseek(0, 0, os.SEEK_SET)
            return None
    return subprocess.DEVNULL


def _peak_bytes(folder: Path) -> Optional[int]:
    reports = [read_report(str(path)) for path in folder.glob("*.json")]
    return sum(row.bytes for report in reports for row in report.footprint) if reports else None


def _median(trials: list[Trial]) -> float:
    return statistics.median(trial.seconds for trial in trials)


def _describe(command: Sequence[str], trials: dict[str, list[Trial]]) -> list[str]:
    plain = trials[PLAIN]
    outputs, statuses = {t.output_digest for t in plain}, {t.status for t in plain}
    varies, plain_times = len(outputs) > 1, [trial.seconds for trial in plain]
    rows = [("", "time", "least to most", "speed", "peak memory", "output", "status")]
    usable = []
    for name, done in trials.items():
        same_output = all(trial.output_digest in outputs for trial in done)
        others = sorted({trial.status for trial in done} - statuses)
        times = [trial.seconds for trial in done]
        rows.append(
            (
                name,
                f"{_median(done):.2f} s",
                f"{min(times):.2f} to {max(times):.2f}",
                f"{_median(plain) / _median(done):.2f}x",
                size(max(trial.peak_bytes or 0 for trial in done)),
                "varies" if varies else "same" if same_output else "DIFFERS",
                f"DIFFERS ({others[0]})" if others else "same",
            )
        )
        gains = _median(done) < (1 - _LEAST_GAIN) * _median(plain)
        beyond_noise = min(plain_times) - max(times) > max(times) - min(times)
        if (same_output or varies) and not others and gains and beyond_noise:
            usable.append(name)
    lines = [*table("<>>>><<", rows), "", *_advice(command, trials, usable)]
    if statuses != {0}:
        lines.append(f"The plain runs ended with status {max(statuses, key=abs)}.")
    if varies:
        return [*lines, "Output varies between plain runs, so check the results yourself."]
    return [*lines, "Equal output is evidence, not proof: a race may need other input or timing."]


def _advice(command: Sequence[str], trials: dict[str, list[Trial]], usable: list[str]) -> list[str]:
    if not usable:
        return ["Nothing helps: no mode that matched was faster by more than the noise."]
    best = min(_median(trials[name]) for name in usable)
    choice = next(name for name in usable if _median(trials[name]) <= (1 + _TIE) * best)
    flags = [] if choice == "wait" else ["--free", choice]
    return ["Use:", "  " + shlex.join(["cudapool", "run", *flags, "--", *command])]
