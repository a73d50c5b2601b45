"""One verdict for all the processes under `cudapool run`."""

from collections.abc import Sequence
from posixpath import basename

from ..reports.labels import ending_label, stack_label
from ..reports.text import counted, size, table
from .records import Record

_MOST_ROWS = 10


def fails_gate(record: Record) -> bool:
    """One that outlives the command has had no ending to judge."""
    if record.is_running:
        return False
    return _is_unchecked(record) or bool(record.report and record.report.fails_gate)


def describe(records: Sequence[Record]) -> list[str]:
    ended = [record for record in records if not record.is_running]
    leaked = [
        each.report.leaked_bytes for each in ended if each.report and each.report.leaked_blocks
    ]
    counts = {
        "not checked": sum(map(_is_unchecked, ended)),
        "kept growing": sum(bool(each.report and each.report.growth) for each in ended),
        "still running": len(records) - len(ended),
    }
    findings = [f"{len(leaked):,} leaked, {size(sum(leaked))} in all"] if leaked else []
    findings += [f"{count:,} {what}" for what, count in counts.items() if count]
    rows = [("pid", "rank", "program", "ended by", "peak", "leaked", "")]
    rows += map(_row, sorted(records, key=_severity, reverse=True)[:_MOST_ROWS])
    processes = counted(len(records), "process", "processes")
    return [
        f"cudapool: the job, {processes}: {'; '.join(findings) or 'no leaks'}",
        *table(">><<>><", rows),
        *([f"  and {len(records) - _MOST_ROWS:,} more"] if len(records) > _MOST_ROWS else []),
    ]


def _is_unchecked(record: Record) -> bool:
    return not record.report or bool(record.report.not_checked or record.age_ms)


def _severity(record: Record) -> tuple[int, ...]:
    report = record.report
    leaked = report.leaked_bytes if report and not record.is_running else 0
    return leaked, fails_gate(record), bool(report and report.growth), record.is_running


def _row(record: Record) -> tuple[str, str, str, str, str, str, str]:
    report, pid, program = record.report, str(record.pid), basename(record.program)
    if record.is_running or not report:
        return pid, "-", program, "(running)" if record.is_running else "unseen", "-", "-", ""
    sites = report.leaks or report.growth
    return (
        pid,
        "-" if report.rank is None else str(report.rank),
        program,
        ending_label(report),
        size(max((row.bytes for row in report.footprint), default=0)),
        size(report.leaked_bytes),
        stack_label(sites[0].stack) if sites else "",
    )
