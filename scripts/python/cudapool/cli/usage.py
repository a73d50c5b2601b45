"""What a running process holds, as `top` and `metrics` both show it."""

from collections.abc import Iterable
from typing import NamedTuple, Optional

from ..reports.labels import stack_label
from ..reports.model import Report, Site


class Usage(NamedTuple):
    """On one GPU."""

    device: int
    footprint_bytes: int
    peak_footprint_bytes: int
    live_bytes: int
    idle_bytes: int
    limit_bytes: Optional[int]
    growth_bytes_per_second: int
    allocations: int
    tensor_bytes: Optional[int]


class Holder(NamedTuple):
    site: str
    kind: str
    device: int
    bytes: int
    blocks: int
    bytes_per_second: int


def usages(report: Report) -> list[Usage]:
    totals = {total.device: total for total in report.totals if total.space == "gpu"}
    footprints = {row.device: row for row in report.footprint}
    found = []
    for device in sorted({*totals, *footprints}):
        total, footprint = totals.get(device), footprints.get(device)
        growth = (site for site in report.growth if site.device == device)
        caches = [row for row in report.tensors.caches if row.device == device and row.seen]
        found.append(
            Usage(
                device,
                footprint.end.bytes if footprint else 0,
                footprint.bytes if footprint else 0,
                total.live_bytes if total else 0,
                sum(pool.idle_bytes for pool in report.pools if pool.device == device),
                total.limit_bytes if total else None,
                sum(site.bytes_per_second for site in growth if site.space != "pinned"),
                total.allocations if total else 0,
                sum(cache.live_bytes for cache in caches) if caches else None,
            )
        )
    return found


def job_of(report: Report) -> Optional[str]:
    name = report.options.get("CUDAPOOL_JOB", "none")
    return None if name.lower() == "none" else name


def largest(report: Report) -> list[Holder]:
    sites = *report.leaks, *report.kept, *report.tensors.live
    return _holders(site for site in sites if not site.released_by_reset and not site.segment)


def growing(report: Report) -> list[Holder]:
    return _holders(report.growth)


def _holders(sites: Iterable[Site]) -> list[Holder]:
    return [
        Holder(
            stack_label(site.stack),
            site.kind,
            site.device,
            site.bytes,
            site.blocks,
            site.bytes_per_second,
        )
        for site in sorted(sites, key=lambda site: -site.bytes)
    ]
