"""`cudapool top`: this user's preloaded processes, and the sites that fill them."""

import contextlib
import json
import os
import select
import shutil
import termios
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from posixpath import basename
from typing import Any

from ..reports.model import Report
from ..reports.text import counted, printable, shorten, size, table
from . import live, output, usage
from .live import Process, Status

_PERIOD_SECONDS = 1.0
_PATIENCE_SECONDS = 2.0
# A process is asked again only after this many times as long as it took to answer.
_COST_FACTOR = 200
_LONGEST_PERIOD_SECONDS = 30.0
_SITE_ROWS = 10


def top(once: bool, as_json: bool) -> int:
    if once or as_json or not os.isatty(1):
        found = live.statuses(live.find_all(), live.PATIENCE_SECONDS)
        if as_json:
            text = json.dumps({"processes": [_as_object(each) for each in found]}, indent=1)
            output.save(output.STANDARD_OUTPUT, text + "\n", [])
        else:
            output.show(describe(found, _SITE_ROWS))
        return 0
    with _full_screen():
        for found in _rounds():
            columns, rows = shutil.get_terminal_size()
            lines = describe(found, max(1, (rows - len(found) - 10) // 2))
            lines[0] += "   q quits"
            output.draw(shorten(printable(line), columns) for line in lines[: rows - 1])
            if _waits_for_quit():
                break
    return 0


def describe(found: Sequence[Status], site_rows: int) -> list[str]:
    if not found:
        return ["No preloaded process of this user has a CUDA context."]
    rows: list[tuple[int, Sequence[str]]] = []
    for status in found:
        pid = str(status.process.pid)
        if not status.report:
            rows.append((0, (pid, *["-"] * 7, f"({status.problem})")))
            continue
        for each in usage.usages(status.report):
            rate = each.growth_bytes_per_second
            figures = (
                *map(size, (each.footprint_bytes, each.live_bytes)),
                "-" if each.tensor_bytes is None else size(each.tensor_bytes),
                size(each.idle_bytes),
                "-" if each.limit_bytes is None else size(each.limit_bytes),
                f"+{size(rate)}/s" if rate else "-",
            )
            program = basename(status.report.program)
            rank = "" if status.report.rank is None else f" (rank {status.report.rank})"
            rows.append((each.footprint_bytes, (pid, str(each.device), *figures, program + rank)))
    rows.sort(key=lambda row: -row[0])
    header = ("PID", "GPU", "FOOTPRINT", "LIVE", "TENSORS", "IDLE", "LIMIT", "GROWTH", "PROGRAM")
    processes = counted(len(found), "process", "processes")
    return [
        f"cudapool top: {processes}, {size(sum(row[0] for row in rows))} in all",
        "",
        *table(">>>>>>>><", [header, *(row[1] for row in rows)]),
        *_list_sites("Growing", found, usage.growing, site_rows),
        *_list_sites("Largest", found, usage.largest, site_rows),
    ]


def _list_sites(
    title: str, found: Sequence[Status], pick: Callable[[Report], list[usage.Holder]], most: int
) -> list[str]:
    sites = [
        (site, each.process.pid) for each in found if each.report for site in pick(each.report)
    ]
    rows = [
        (
            str(pid),
            size(site.bytes),
            f"+{size(site.bytes_per_second)}/s" if site.bytes_per_second else f"x {site.blocks:,}",
            site.kind,
            site.site,
        )
        for site, pid in sorted(sites, key=lambda pair: -pair[0].bytes)[:most]
    ]
    return ["", title, *table(">>><<", rows)] if rows else []


def _as_object(status: Status) -> dict[str, Any]:
    report = status.report
    if not report:
        return {"pid": status.process.pid, "problem": status.problem}
    return {
        "pid": status.process.pid,
        "program": report.program,
        "rank": report.rank,
        "job": usage.job_of(report),
        "gpus": [each._asdict() for each in usage.usages(report)],
        "growing": [each._asdict() for each in usage.growing(report)],
        "largest": [each._asdict() for each in usage.largest(report)],
    }


def _rounds() -> Iterator[list[Status]]:
    known: dict[Process, tuple[Status, float]] = {}
    while True:
        everyone = live.find_all()
        due = [each for each in everyone if each not in known or known[each][1] <= time.monotonic()]
        for status in live.statuses(due, _PATIENCE_SECONDS):
            # The lower of two, since a first answer also reads the debug information.
            before = known[status.process][0].seconds if status.process in known else 0
            pause = min(_COST_FACTOR * min(status.seconds, before), _LONGEST_PERIOD_SECONDS)
            known[status.process] = status, time.monotonic() + pause
        known = {each: known[each] for each in everyone}
        yield [status for status, _ in known.values()]


@contextlib.contextmanager
def _full_screen() -> Iterator[None]:
    settings = termios.tcgetattr(0) if os.isatty(0) else None
    if settings:
        tty.setcbreak(0)
    os.write(1, b"\x1b[?1049h")
    try:
        yield
    finally:
        os.write(1, b"\x1b[?1049l")
        if settings:
            termios.tcsetattr(0, termios.TCSAFLUSH, settings)


def _waits_for_quit() -> bool:
    readable, _, _ = select.select([0] if os.isatty(0) else [], [], [], _PERIOD_SECONDS)
    return bool(readable) and os.read(0, 1) in (b"q", b"Q", b"")
