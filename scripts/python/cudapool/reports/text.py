"""Turns names, sizes and rows into text that is safe and easy to read."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Optional

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def printable(text: str) -> str:
    """Spells out whatever could move a cursor, reorder a line or fail to encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _spell(ord(c)) for c in text)


def _spell(code: int) -> str:
    if 0xDC80 <= code <= 0xDCFF:  # Python's stand-in for a byte that is not UTF-8
        code -= 0xDC00
    if code <= 0xFF:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def size(count: int) -> str:
    """Three significant figures in binary units."""
    if count < 1024:
        return f"{count} B" if count else "0"
    value = count / 1024
    unit = 0
    while value >= 1023.5 and unit < len(_UNITS) - 1:
        value /= 1024
        unit += 1
    decimals = 2 if value < 9.995 else 1 if value < 99.95 else 0
    return f"{value:.{decimals}f} {_UNITS[unit]}"


def size_change(count: int) -> str:
    return ("+" if count > 0 else "-" if count < 0 else "") + size(abs(count))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number_ranges(numbers: Iterable[int]) -> str:
    """For example 0-3,7."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def table(alignments: str, rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines in columns. `alignments` holds < or > for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "".join(
            f"  {cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths)
        ).rstrip()
        for row in cells
    ]


def remainder(total: int, shown: int) -> list[str]:
    """The line that ends a list cut short by --top."""
    return [f"  and {total - shown:,} more (see --top)"] if total > shown else []


def parse_size(text: str) -> Optional[Fraction]:
    """Binary, as in the library's options."""
    found = re.fullmatch(
        r"(\d{1,20}(?:\.\d{1,20})?) *(?:([kmgt])(?:i?b)?|b?)", text.strip(), re.I | re.A
    )
    if not found:
        return None
    number, unit = found.groups()
    return Fraction(number) * (1 << 10 * ("kmgt".index(unit.lower()) + 1) if unit else 1)
