"""The folder in which the processes under `cudapool run` leave their last states and reports.

interpose/session/record.h lists its files.
"""

import contextlib
import fcntl
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Optional

from ..errors import CudapoolError
from ..reports.model import Report
from ..reports.reader import read_report
from ..reports.text import printable
from . import output

VARIABLE = "CUDAPOOL_RUN_FOLDER"
# The loader splits LD_PRELOAD at spaces and colons and expands $LIB, and has no way to quote.
UNSAFE_IN_PRELOAD = re.compile(r"[\s:$]")

_PREFIX = "cudapool-run-"
# For workers that are being ended along with their parent.
_GRACE_SECONDS = 2.0
_TICK_MS = 100
_NUMBER_MARK = "\x01"


class Record(NamedTuple):
    stem: Path
    pid: int
    program: str
    text_path: str
    json_path: str
    is_running: bool
    report: Optional[Report]
    age_ms: int  # of a last known state, at the end; 0 if no call followed it

    @property
    def is_unseen(self) -> bool:
        return not self.is_running and (not self.report or self.report.ended_by == "unseen")


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """Locked while in use, so that one left by a killed command can be told and removed."""
    parent = tempfile.gettempdir()
    parent = "/tmp" if UNSAFE_IN_PRELOAD.search(parent) else parent
    for other in Path(parent).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if other.lstat().st_uid == os.geteuid() and not _is_locked(other / "lock"):
                shutil.rmtree(other)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with open(folder / "new-lock", "wb") as lock:
            with contextlib.suppress(OSError):  # without locks, nothing is ever removed
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (folder / "new-lock").rename(folder / "lock")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def collect(folder: Path) -> list[Record]:
    deadline = time.monotonic() + _GRACE_SECONDS
    while time.monotonic() < deadline and any(map(_is_running, folder.glob("*.process"))):
        time.sleep(0.02)
    records = []
    for path in folder.glob("*.process"):
        with contextlib.suppress(OSError, ValueError):  # the program may have cleaned the folder
            records.append(_read(path))
    return sorted(records, key=lambda record: record.pid)


def hand_over(records: list[Record], outer_folder: str) -> None:
    """To a `run` around this one, which needs them for its verdict but must not repeat them."""
    for record in records:
        with contextlib.suppress(OSError):
            if not record.is_running:
                stem = Path(outer_folder, record.stem.name)
                stem.with_suffix(".process").write_bytes(b"\0\0%s\0" % os.fsencode(record.program))
                for ending in ".json", ".outdated":
                    shutil.copy2(record.stem.with_suffix(ending), outer_folder)


def deliver_last_state(record: Record) -> None:
    """Puts it where the process would have put its report."""
    said = f"{record.program} (pid {record.pid}) ended without a report"
    if not record.report:
        if record.text_path or record.json_path:
            output.complain(f"{said}, before any state was saved")
        return
    age = f"is {record.age_ms / 1000:.1f} s older than its last CUDA call"
    heading = f"cudapool: {said}. This state {age if record.age_ms else 'has all its CUDA calls'}."
    try:
        _deliver_both(record, printable(heading))
    except (OSError, CudapoolError) as error:
        output.complain(f"the last state of pid {record.pid}: {error}")


def _deliver_both(record: Record, heading: str) -> None:
    if record.text_path:
        text = record.stem.with_suffix(".txt").read_text("utf-8", "replace")
        _deliver(record.text_path, f"{heading}\n{text}")
    if record.json_path:
        document = json.loads(record.stem.with_suffix(".json").read_bytes())
        _deliver(record.json_path, json.dumps({**document, "age_ms": record.age_ms}) + "\n")


def _deliver(pattern: str, content: str) -> None:
    if pattern == "stderr":
        output.tell(content.splitlines())
    else:
        path = output.STANDARD_OUTPUT if pattern == "stdout" else _next_in_series(pattern)
        output.save(path, content, [])


def _next_in_series(pattern: str) -> str:
    number = 1
    while _NUMBER_MARK in pattern and os.path.exists(pattern.replace(_NUMBER_MARK, str(number))):
        number += 1
    return pattern.replace(_NUMBER_MARK, str(number))


def _is_locked(path: Path) -> bool:
    with open(path, "rb") as stream:
        try:
            fcntl.lockf(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _is_running(path: Path) -> bool:
    try:
        return _is_locked(path)
    except OSError:
        return False


def _read(path: Path) -> Record:
    is_running = _is_running(path)
    text_path, json_path, program, _ = map(os.fsdecode, path.read_bytes().split(b"\0"))
    report, age_ms = None, 0
    with contextlib.suppress(CudapoolError):
        report = read_report(str(path.with_suffix(".json")))
    if report and report.ended_by == "unseen":
        with contextlib.suppress(FileNotFoundError):
            last_call = path.with_suffix(".outdated").stat().st_mtime
            saved = path.with_suffix(".json").stat().st_mtime
            age_ms = max(0, round(1000 * (last_call - saved))) + _TICK_MS
    pid = int(path.name.partition("-")[0])
    return Record(
        path.with_suffix(""), pid, program, text_path, json_path, is_running, report, age_ms
    )
