"""Sites as a pprof profile: a gzipped `Profile` of profile.proto."""

import gzip
from collections.abc import Iterable
from typing import Union

from ..reports.labels import NO_STACK, frame_name, space_label
from ..reports.model import Frame, Site
from ..reports.text import printable

_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING = range(1, 7)
_HAS_FUNCTIONS = 7


def profile(sites: Iterable[Site]) -> bytes:
    strings = {"": 0}
    frames: dict[Frame, int] = {}

    def text(value: str) -> int:
        return strings.setdefault(printable(value), len(strings))

    fields = [
        (_SAMPLE_TYPE, _message((1, text(name)), (2, text(unit))))
        for name, unit in (("inuse_objects", "count"), ("inuse_space", "bytes"))
    ]
    for site in sites:
        stack = site.stack or (Frame(function=NO_STACK),)
        labels = {
            "memory": space_label(site.space, site.device),
            "kind": site.kind,
            "scope": site.scope,
        }
        sample = _message(
            *((1, frames.setdefault(frame, len(frames) + 1)) for frame in stack),
            (2, site.blocks),
            (2, site.bytes),
            *(
                (3, _message((1, text(key)), (2, text(value))))
                for key, value in labels.items()
                if value
            ),
        )
        fields.append((_SAMPLE, sample))
    # One mapping that has its names already, or pprof would look for a binary.
    fields.append((_MAPPING, _message((1, 1), (_HAS_FUNCTIONS, 1))))
    for frame, number in frames.items():
        name, file = text(frame_name(frame)), text(frame.file or frame.module or "")
        fields.append((_FUNCTION, _message((1, number), (2, name), (4, file))))
        line = _message((1, number), (2, frame.line or 0))
        fields.append((_LOCATION, _message((1, number), (2, 1), (4, line))))
    fields += [(_STRING, string.encode()) for string in strings]
    return gzip.compress(_message(*fields), mtime=0)


def _message(*fields: tuple[int, Union[int, bytes]]) -> bytes:
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields
    )


def _varint(value: int) -> bytes:
    groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
