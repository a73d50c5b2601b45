"""What the process holds now."""

from typing import NamedTuple, Optional

from .library import Form, fetch
from .reports.model import Report
from .reports.reader import parse_report


class Stats(NamedTuple):
    """One GPU. own_bytes and kept_bytes add up to all the live blocks."""

    own_bytes: int = 0  # the program's tensors, arrays and blocks
    kept_bytes: int = 0  # libraries' memory, workspaces, and the spare room of caches
    tensor_bytes: int = 0  # as torch.cuda.memory_allocated() counts them, and CuPy's arrays
    peak_tensor_bytes: int = 0
    peak_bytes: int = 0  # of all blocks
    footprint_bytes: int = 0  # as nvidia-smi counts it
    limit_bytes: Optional[int] = None


def report() -> Report:
    """The whole report, as it stands. Its `leaks` are the blocks that are live."""
    return _take(Form.JSON)


def stats(device: int = 0) -> Stats:
    summary = _take(Form.SUMMARY)
    footprint = sum(row.end.bytes for row in summary.footprint if row.device == device)
    caches = [row for row in summary.tensors.caches if row.device == device]
    tensors = sum(row.live_bytes for row in caches)
    for total in summary.totals:
        if (total.space, total.device) == ("gpu", device):
            # Without stacks nothing is known to be kept, but tensors are surely in segments.
            kept = max(total.kept_bytes - tensors, 0) + sum(row.workspace_bytes for row in caches)
            return Stats(
                total.live_bytes - kept,
                kept,
                tensors,
                sum(row.peak_bytes for row in caches),
                total.peak_bytes,
                footprint,
                total.limit_bytes,
            )
    return Stats(footprint_bytes=footprint)


def _take(form: Form) -> Report:
    content = fetch(form)
    return parse_report(content) if content else Report((), (), (), (), (), ended_by="request")
