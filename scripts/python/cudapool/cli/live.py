"""Asks running processes. interpose/session/mailbox.h describes the exchange."""

import contextlib
import json
import os
import re
import secrets
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Optional

from ..errors import CudapoolError
from ..reports.model import Report
from ..reports.reader import MAX_REPORT_BYTES, parse_report
from ..reports.text import size

# A first report reads the program's debug information.
PATIENCE_SECONDS = 30.0
_MOST_AT_ONCE = 64


class Process(NamedTuple):
    pid: int
    address: bytes


class Status(NamedTuple):
    process: Process
    report: Optional[Report]  # with the largest sites only
    problem: str  # why there is none
    seconds: float


def find_all() -> list[Process]:
    pattern = rb" @(cudapool/%d/(\d{1,9})/[0-9a-f]+)$" % os.geteuid()
    found = re.findall(pattern, Path("/proc/self/net/unix").read_bytes(), re.MULTILINE)
    return sorted({Process(int(pid), b"\0" + name) for name, pid in found})


def find(pid: int) -> Process:
    """The process, or its one preloaded descendant, so that a launcher's pid will do."""
    everyone = find_all()
    found = [each for each in everyone if each.pid == pid]
    found = found or [each for each in everyone if pid in _ancestors(each.pid)]
    if len(found) > 1:
        pids = ", ".join(str(each.pid) for each in found)
        raise CudapoolError(f"pid {pid} stands for several preloaded processes; choose from {pids}")
    if not found:
        raise CudapoolError(f"pid {pid}: {_why_absent(pid)}")
    return found[0]


def ask(process: Process, request: str, patience: float = PATIENCE_SECONDS) -> bytes:
    if _status_field(process.pid, "State").startswith(("T", "t")):
        raise CudapoolError("it is stopped")
    try:
        with _answer_to(process, request.encode(), patience) as connection:
            verdict, _, content = _read_all(connection).partition(b"\n")
    except socket.timeout:
        raise CudapoolError(f"no answer in {patience:g} s") from None
    except (ConnectionError, FileNotFoundError):
        raise CudapoolError("it has ended") from None
    if verdict != b"ok" or not content:
        raise CudapoolError(
            verdict.removeprefix(b"error: ").decode(errors="replace")
            if verdict.startswith(b"error: ")
            else "its answer was cut short"
        )
    return content


def statuses(processes: Sequence[Process], patience: float) -> list[Status]:
    def status_of(process: Process) -> Status:
        start, report, problem = time.monotonic(), None, ""
        try:
            report = parse_report(ask(process, "summary", patience))
        except CudapoolError as error:
            problem = str(error)
        return Status(process, report, problem, time.monotonic() - start)

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        return list(pool.map(status_of, processes))


def trim(process: Process) -> str:
    answer = json.loads(ask(process, "trim"))
    released, kept = answer["released_bytes"], answer["kept_bytes"]
    done = f"gave back {size(released)}" if released else "had nothing to give back"
    if kept:
        raise CudapoolError(
            (f"{done}, but " if released else "")
            + f"{size(kept)} stays, since its GPU did not fall idle; try again"
        )
    return done


@contextlib.contextmanager
def _answer_to(process: Process, request: bytes, patience: float) -> Iterator[socket.socket]:
    name = f"\0cudapool-asker/{secrets.token_hex(8)}"
    deadline = time.monotonic() + patience
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        listener.listen()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.bind(name)
            sender.settimeout(patience)
            sender.sendto(request, process.address)
        connection = None
        while not connection:
            if time.monotonic() > deadline:
                raise socket.timeout
            connection = _accept_own_user(listener, process)
    with connection:
        connection.settimeout(patience)
        yield connection


def _accept_own_user(listener: socket.socket, process: Process) -> Optional[socket.socket]:
    listener.settimeout(0.25)
    try:
        connection, _ = listener.accept()
    except socket.timeout:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            probe.connect(process.address)  # fails once the process has ended
        return None
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    if struct.unpack("iII", credentials)[1] == os.geteuid():
        return connection
    connection.close()
    return None


def _read_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read(MAX_REPORT_BYTES)


def _status_field(pid: int, name: str) -> str:
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return ""
    found = re.search(rf"^{name}:\s*(.*)", status, re.MULTILINE)
    return found[1] if found else ""


def _ancestors(pid: int) -> Iterator[int]:
    while pid := int(_status_field(pid, "PPid") or 0):
        yield pid


def _why_absent(pid: int) -> str:
    users = _status_field(pid, "Uid").split()
    if not users:
        return "no such process"
    if int(users[1]) != os.geteuid():
        return "it is another user's"
    return "it is not preloaded, has made no CUDA context yet, or has CUDAPOOL_BACKGROUND=0"
