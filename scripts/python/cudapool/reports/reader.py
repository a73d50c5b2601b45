"""Reads a report file, or says in one line why it cannot."""

import json
from collections import defaultdict
from typing import Any

from ..errors import CudapoolError
from .decoding import Mismatch, decoder_for
from .model import BLOCK_LISTS, SCHEMA, Frame, Memory, Report, Signed, Site, Total, space_of
from .text import size

# The most that the library writes: JSON_MAX_BYTES in report/json.h.
MAX_REPORT_BYTES = 256 << 20
_SUMMED_STACK = (Frame(function="(other sites)"),)
_CHUNK_BYTES = 1 << 20
_MAX_DIGITS = 40


def read_report(path: str) -> Report:
    try:
        return parse_report(_read_bounded(path))
    except CudapoolError as error:
        raise CudapoolError(f"{path}: {error}") from None
    except OSError as error:
        raise CudapoolError(f"{path}: {error.strerror}") from None
    except MemoryError:
        raise CudapoolError(f"{path}: too large for the memory available") from None


def parse_report(data: bytes) -> Report:
    document = _parse_json(_decode(data))
    schema = document.get("schema") if isinstance(document, dict) else None
    if type(schema) is not int or schema < 1:
        raise CudapoolError('not a cudapool report ("schema" is missing or not a whole number)')
    if schema > SCHEMA:
        raise CudapoolError(f"written by a newer cudapool (schema {schema}; this reads {SCHEMA})")
    try:
        return _with_derived_fields(decoder_for(Report)(document))
    except Mismatch as mismatch:
        raise CudapoolError(f"not a valid report: {mismatch}") from None


def _read_bounded(path: str) -> bytes:
    """Counts as it reads, since a pipe has no size to ask for."""
    chunks = []
    length = 0
    with open(path, "rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            length += len(chunk)
            if length > MAX_REPORT_BYTES:
                raise CudapoolError(f"too large for a report (over {size(MAX_REPORT_BYTES)})")
            chunks.append(chunk)
    return b"".join(chunks)


def _decode(data: bytes) -> str:
    if data.startswith(b"\x1f\x8b"):
        raise CudapoolError("compressed with gzip; unpack it first")
    # PowerShell's > writes UTF-16, for instance when it saves a report fetched over ssh.
    encoding = json.detect_encoding(data)
    return data.decode(encoding, "surrogateescape" if "utf-8" in encoding else "replace")


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text, parse_int=_parse_integer, parse_float=_parse_decimal)
    except RecursionError:
        raise CudapoolError("not a cudapool report (nested too deeply)") from None
    except json.JSONDecodeError as error:
        start = text.lstrip()[:1]
        if not start:
            raise CudapoolError("the file is empty") from None
        if start != "{":
            raise CudapoolError("not a JSON report (CUDAPOOL_JSON or --json writes one)") from None
        place = f"line {error.lineno}, column {error.colno}"
        if error.msg == "Extra data":
            raise CudapoolError(f"more text follows the report, at {place}") from None
        raise CudapoolError(f"cut short or damaged at {place}") from None


def _parse_integer(digits: str) -> int:
    # Converting a very long number takes quadratic time.
    if len(digits) > _MAX_DIGITS:
        raise CudapoolError("not a valid report: a number is too long")
    return int(digits)


def _parse_decimal(text: str) -> float:
    """Tools that rewrite JSON may spell 64 as 64.0, which the schema allows."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _with_derived_fields(report: Report) -> Report:
    """Fills in what a report with only the required keys leaves out."""
    sites = _derived_lists(report, BLOCK_LISTS)
    tensors = report.tensors._replace(**_derived_lists(report.tensors, ("peak", "live", "growth")))
    sites["growth"] = tuple(sorted(sites["growth"] + tensors.growth, key=lambda site: -site.bytes))
    return report._replace(
        totals=report.totals or _totals_from_kinds(report.memory),
        leaked_bytes=report.leaked_bytes or sum(site.bytes for site in report.leaks),
        leaked_blocks=report.leaked_blocks or sum(site.blocks for site in report.leaks),
        tensors=tensors,
        **sites,
    )


def _derived_lists(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: tuple(map(_derived_site, getattr(record, name))) for name in names}


def _derived_site(site: Site) -> Site:
    stack = _SUMMED_STACK if site.summed_sites else site.stack
    return site._replace(space=site.space or space_of(site.kind), stack=stack)


def _totals_from_kinds(memory: tuple[Memory, ...]) -> tuple[Total, ...]:
    """The peaks are upper bounds: kinds need not peak together."""
    groups: defaultdict[tuple[str, Signed], list[Memory]] = defaultdict(list)
    for row in memory:
        groups[space_of(row.kind), row.device].append(row)
    return tuple(
        Total(
            space,
            device,
            peak_bytes=sum(row.peak_bytes for row in rows),
            live_bytes=sum(row.live_bytes for row in rows),
            allocations=sum(row.allocations for row in rows),
            frees=sum(row.frees for row in rows),
        )
        for (space, device), rows in groups.items()
    )
