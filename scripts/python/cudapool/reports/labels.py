"""What frames, sites, memory spaces and processes are called, in every view."""

import signal
from posixpath import basename

from .model import SITE_LISTS, Frame, Report, Stack, site_list
from .text import counted, shorten

NO_STACK = "(no stack)"
_SPACE_NAMES = {
    "gpu": "GPU",
    "managed": "Managed",
    "pinned": "Pinned",
    "gl": "GL",
    "tensors": "Tensor",
}
_NAME_WIDTH = 60


def frame_name(frame: Frame) -> str:
    name = frame.short or frame.function
    if name:
        return name
    offset = "" if frame.offset is None else hex(frame.offset)
    return "+".join(filter(None, (basename(frame.module or ""), offset))) or "??"


def frame_place(frame: Frame) -> str:
    """Empty if it would only repeat the frame's name."""
    if frame.file:
        return basename(frame.file) + (f":{frame.line}" if frame.line else "")
    return basename(frame.module or "") if frame.short or frame.function else ""


def own_frames(stack: Stack) -> Stack:
    """The frames in the user's code, or all of them if there are none."""
    return tuple(frame for frame in stack if not frame.folded) or stack


def stack_label(stack: Stack) -> str:
    """The leading frame, and its caller, which tells apart the users of one allocation helper."""
    parts = [
        shorten(f"{shorten(frame_name(frame), _NAME_WIDTH)} {frame_place(frame)}".rstrip(), 120)
        for frame in own_frames(stack)[:2]
    ]
    return " < ".join(parts) or NO_STACK


def space_name(space: str) -> str:
    return _SPACE_NAMES.get(space, space)


def space_label(space: str, device: int) -> str:
    if device < 0:
        return space_name(space)
    return f"GPU {device}" if space == "gpu" else f"{space_name(space)} (GPU {device})"


def process_label(report: Report) -> str:
    details = [
        f"rank {report.rank}" if report.rank is not None else "",
        f"pid {report.pid}" if report.pid is not None else "",
        report.host,
    ]
    known = ", ".join(filter(None, details))
    return (report.program or "program") + (f" ({known})" if known else "")


def caveats(report: Report) -> list[str]:
    """Why the report's figures may not be those of a whole, clean run."""
    notes = []
    if report.ended_by == "signal":
        notes.append(f"ended by {_signal_name(report.signal or 0)}, so live blocks count as leaks")
    elif report.ended_by == "request":
        notes.append("was still running, so live blocks count as leaks")
    elif report.ended_by == "unseen":
        notes.append("ended unseen, so the blocks of its last known state count as leaks")
    elif report.ended_by != "exit":
        notes.append(f"ended by {report.ended_by}, which runs no destructors")
    if report.age_ms:
        notes.append(f"made CUDA calls for {report.age_ms / 1000:.1f} s more, which are missing")
    if report.not_checked:
        notes.append(f"was not checked: {report.not_checked}")
    elif not report.complete:
        notes.append("has incomplete figures: host memory ran out, or a driver query failed")
    for name in SITE_LISTS:
        if summed := sum(site.summed_sites for site in site_list(report, name)):
            notes.append(
                f"had too many sites to list: {name} has {counted(summed, 'more site')} as a sum"
            )
    return notes


def ending_label(report: Report) -> str:
    return _signal_name(report.signal or 0) if report.ended_by == "signal" else report.ended_by


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
