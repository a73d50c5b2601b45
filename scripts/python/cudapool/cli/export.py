"""`cudapool export`: a report in the formats of other tools."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from ..reports.labels import (
    NO_STACK,
    frame_name,
    frame_place,
    process_label,
    space_label,
    stack_label,
)
from ..reports.model import Frame, Report, Site, Total
from ..reports.text import printable, size
from .timeline import steps

_SITES_IN_MARKER = 10
_MICROSECONDS_PER_MS = 1000

_Event = dict[str, object]


def folded_stacks(sites: Iterable[Site]) -> str:
    """`outer;inner bytes` lines, as flamegraph.pl and speedscope read them."""
    weights: Counter[str] = Counter()
    for site in sites:
        names = [space_label(site.space, site.device)]
        names += [f"[{scope}]" for scope in site.scope.split("/")] if site.scope else []
        names += [_frame_text(frame) for frame in reversed(site.stack)] or [NO_STACK]
        weights[";".join(printable(name).replace(";", "\\x3b") for name in names)] += site.bytes
    return "".join(f"{stack} {weight}\n" for stack, weight in sorted(weights.items()))


def _frame_text(frame: Frame) -> str:
    place = frame_place(frame)
    return frame_name(frame) + (f" ({place})" if place else "")


def perfetto_trace(reports: Iterable[Report]) -> str:
    """Trace Event JSON, with a process for each report."""
    # Numbered here, because ranks on different hosts can share a pid.
    events = [
        {"pid": number, "tid": number, **event}
        for number, report in enumerate(reports, 1)
        for event in _events(report)
    ]
    return json.dumps({"displayTimeUnit": "ms", "traceEvents": events}) + "\n"


def _events(report: Report) -> Iterator[_Event]:
    yield {"ph": "M", "name": "process_name", "args": {"name": printable(process_label(report))}}
    for total in report.totals:
        name = printable(space_label(total.space, total.device))
        for step in steps(total, report.duration_ms):
            values = {"live": step.live_bytes, "reserved": step.reserved_bytes}
            if total.limit_bytes is not None:
                values["limit"] = total.limit_bytes
            time = step.time_ms * _MICROSECONDS_PER_MS
            yield {"ph": "C", "name": name, "ts": time, "args": values}
        yield _marker(
            f"{name} peak: {size(total.peak_bytes)}", total.peak_time_ms, _holders(report, total)
        )
    if report.leaks:
        yield _marker(f"Leaked: {size(report.leaked_bytes)}", report.duration_ms, report.leaks)


def _holders(report: Report, total: Total) -> list[Site]:
    return [s for s in report.peak if (s.space, s.device) == (total.space, total.device)]


def _marker(name: str, time_ms: int, sites: Iterable[Site]) -> _Event:
    largest = sorted(sites, key=lambda site: -site.bytes)[:_SITES_IN_MARKER]
    details = {
        f"site {number:02}": printable(f"{size(site.bytes)} {stack_label(site.stack)}")
        for number, site in enumerate(largest, 1)
    }
    time = time_ms * _MICROSECONDS_PER_MS
    return {"ph": "i", "s": "p", "name": name, "ts": time, "args": details}
