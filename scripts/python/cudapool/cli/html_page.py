"""`cudapool html`: joins a report and the sources in page/ into one file that works offline."""

import base64
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from ..reports.labels import caveats, frame_name, frame_place, process_label, space_label
from ..reports.model import Frame, Report, error_count, is_checked, space_of
from ..reports.text import printable
from .timeline import steps

_SOURCES = Path(__file__).parent / "page"
_SCRIPTS = (
    "common.js",
    "timeline.js",
    "footprint.js",
    "flame.js",
    "sites.js",
    "slabs.js",
    "main.js",
)


def render_page(report: Report) -> str:
    style = _source("style.css")
    script = "\n".join(map(_source, _SCRIPTS))
    # Without <, no name can close the element that holds the data.
    data = json.dumps(_page_data(report), separators=(",", ":")).replace("<", "\\u003c")
    return Template(_source("template.html")).substitute(
        style=style, style_hash=_hash(style), script=script, script_hash=_hash(script), data=data
    )


def _source(name: str) -> str:
    return (_SOURCES / name).read_text("utf-8")


def _hash(source: str) -> str:
    """For the content security policy, which lets nothing else run or load."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _page_data(report: Report) -> dict[str, Any]:
    """The report plus its labels. Stacks hold indices into `frames`, which keeps the page small."""
    frames: dict[Frame, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Frame):
            return frames.setdefault(value, len(frames))
        if isinstance(value, str):
            return printable(value)
        if isinstance(value, Mapping):
            return {printable(key): plain(item) for key, item in value.items()}
        if hasattr(value, "_asdict"):
            fields = value._asdict()
            if "device" in fields:
                space = fields.get("space") or space_of(fields.get("kind", "device"))
                fields["where"] = space_label(space, value.device)
            if fields.get("address") is not None:  # JavaScript's numbers hold only 53 bits
                fields["address"] = hex(value.address)
            if "timeline" in fields:
                fields["timeline"] = steps(value, report.duration_ms)
            return plain(fields)
        if isinstance(value, (tuple, list)):
            return [plain(item) for item in value]
        return value

    data: dict[str, Any] = plain(report)
    data["frames"] = [
        plain({**frame._asdict(), "name": frame_name(frame), "place": frame_place(frame)})
        for frame in frames
    ]
    data["process"] = plain(process_label(report))
    data["caveats"] = plain(caveats(report))
    data["is_checked"] = is_checked(report)
    data["error_count"] = error_count(report)
    return data
