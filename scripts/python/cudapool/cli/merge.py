"""`cudapool merge`: one view of every rank of a job."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from ..reports.labels import caveats, space_name, stack_label
from ..reports.model import Report, Site, error_count, is_checked, peak_holders
from ..reports.text import counted, number_ranges, remainder, shorten, size, table
from .matching import identity

_LIST_WIDTH = 40


class _Process(NamedTuple):
    """All that is kept of a report, so that memory does not grow with ranks times sites."""

    path: str
    rank: Optional[int]
    pid: Optional[int]
    host: str
    leaked_bytes: int
    leaked_blocks: int
    growth_bytes: int
    footprint_bytes: int  # on the fullest device
    peaks: dict[str, int]  # for each space, on the fullest device
    errors: int
    ran_out: bool
    unchecked: bool

    @property
    def name(self) -> str:
        if self.rank is not None:
            return f"rank {self.rank}"
        return self.path if self.pid is None else f"pid {self.pid}"

    @property
    def severity(self) -> tuple[int, ...]:
        gpu_peak, all_peaks = self.peaks.get("gpu", 0), sum(self.peaks.values())
        return (
            self.ran_out,
            self.leaked_bytes,
            self.leaked_blocks,
            self.unchecked,
            self.growth_bytes,
            self.errors,
            gpu_peak,
            all_peaks,
        )


@dataclass
class _SharedSite:
    kind: str
    label: str
    bytes_by_process: Counter[int] = field(default_factory=Counter)


class Job:
    """Takes reports one at a time."""

    def __init__(self) -> None:
        self._processes: list[_Process] = []
        self._leaks: dict[Hashable, _SharedSite] = {}
        self._growth: dict[Hashable, _SharedSite] = {}
        self._peak: dict[Hashable, _SharedSite] = {}
        self._events: defaultdict[str, set[int]] = defaultdict(set)

    def __len__(self) -> int:
        return len(self._processes)

    def add(self, path: str, report: Report) -> None:
        index = len(self._processes)
        peaks: dict[str, int] = {}
        for total in report.totals:
            peaks[total.space] = max(peaks.get(total.space, 0), total.peak_bytes)
        if tensor_peak := max((cache.peak_bytes for cache in report.tensors.caches), default=0):
            peaks["tensors"] = tensor_peak
        self._processes.append(
            _Process(
                path,
                report.rank,
                report.pid,
                report.host,
                report.leaked_bytes,
                report.leaked_blocks,
                sum(site.bytes for site in report.growth),
                max((row.bytes for row in report.footprint), default=0),
                peaks,
                error_count(report),
                any(error.type == "out_of_memory" for error in report.errors),
                not is_checked(report),
            )
        )
        _add_sites(self._leaks, report.leaks, index)
        _add_sites(self._growth, report.growth, index)
        _add_sites(self._peak, peak_holders(report), index)
        for error in report.errors:
            self._events[f"{error.type.replace('_', ' ')} at {stack_label(error.stack)}"].add(index)
        for note in (*caveats(report), *report.warnings):
            self._events[note].add(index)

    def describe(self, top: int) -> list[str]:
        """Needs at least one report."""
        worst_first = sorted(
            sorted(self._processes, key=lambda process: process.rank or 0),
            key=lambda process: process.severity,
            reverse=True,
        )
        return [
            *self._verdict(worst_first[0]),
            *self._gaps(),
            "",
            *self._spread(),
            *self._list_events(top),
            *_list_processes(worst_first, top),
            *self._list_sites("Leaked", self._leaks, top),
            *self._list_sites("Kept growing", self._growth, top),
            *self._list_sites("Held at each rank's peak", self._peak, top),
        ]

    def _verdict(self, worst: _Process) -> list[str]:
        if worst.ran_out:
            reason = "ran out of memory"
        elif worst.leaked_blocks or worst.leaked_bytes:
            reason = f"leaked {size(worst.leaked_bytes)} in {counted(worst.leaked_blocks, 'block')}"
        elif worst.unchecked:
            reason = "was not checked"
        elif worst.growth_bytes:
            reason = f"kept growing, by {size(worst.growth_bytes)}"
        elif worst.errors:
            reason = f"had {counted(worst.errors, 'error')}"
        else:
            reason = "has the highest peak"
        leaks = [process.leaked_bytes for process in self._processes if process.leaked_blocks]
        findings = [f"{len(leaks):,} leaked, {size(sum(leaks))} in all"] if leaks else []
        if unchecked := sum(process.unchecked for process in self._processes):
            findings.append(f"{unchecked:,} not checked")
        if growth := [process.growth_bytes for process in self._processes if process.growth_bytes]:
            findings.append(f"{len(growth):,} kept growing, by {size(sum(growth))} in all")
        summary = "; ".join(findings) or "no leaks"
        hosts = counted(len({process.host for process in self._processes}), "host")
        return [
            f"cudapool merge: {counted(len(self), 'report')} from {hosts}: {summary}",
            f"  Worst: {worst.name} {reason} ({worst.path})",
        ]

    def _gaps(self) -> list[str]:
        """A rank that was killed outright writes no report, and is often the one that matters."""
        counts = Counter(process.rank for process in self._processes if process.rank is not None)
        ranks = sorted(counts)
        missing = ",".join(
            str(before + 1) if after - before == 2 else f"{before + 1}-{after - 1}"
            for before, after in zip([-1, *ranks], ranks)
            if after - before > 1
        )
        repeated = number_ranges(rank for rank in ranks if counts[rank] > 1)
        notes = (("No report from rank", missing), ("Several reports from rank", repeated))
        return [f"  {note} {shorten(which, _LIST_WIDTH)}" for note, which in notes if which]

    def _spread(self) -> list[str]:
        rows = [("", "lowest", "median", "highest", "")]
        spaces = dict.fromkeys(space for process in self._processes for space in process.peaks)
        for space in spaces:
            peaks = [process.peaks.get(space, 0) for process in self._processes]
            rows.append(self._spread_row(f"{space_name(space)} peak", peaks))
        if any(footprints := [process.footprint_bytes for process in self._processes]):
            rows.append(self._spread_row("GPU footprint", footprints))
        rows.append(self._spread_row("Leaked", [each.leaked_bytes for each in self._processes]))
        return table("<>>><", rows)

    def _spread_row(self, title: str, values: list[int]) -> tuple[str, str, str, str, str]:
        ordered = sorted(values)
        lowest, median, highest = ordered[0], ordered[(len(ordered) - 1) // 2], ordered[-1]
        holder = self._processes[values.index(highest)].name if highest > lowest else ""
        return title, size(lowest), size(median), size(highest), holder

    def _list_events(self, top: int) -> list[str]:
        if not self._events:
            return []
        rarest_first = sorted(self._events.items(), key=lambda item: len(item[1]))
        rows = [(self._who(indices), event) for event, indices in rarest_first[:top]]
        return ["", "Errors and warnings", *table("<<", rows), *remainder(len(self._events), top)]

    def _list_sites(self, title: str, sites: dict[Hashable, _SharedSite], top: int) -> list[str]:
        if not sites:
            return []
        rows = [("in all", "from", "most", "in", "kind", "site")]
        for site in sorted(sites.values(), key=lambda s: -sum(s.bytes_by_process.values()))[:top]:
            shares = site.bytes_by_process
            ((holder, most),) = shares.most_common(1)
            in_all, name = size(sum(shares.values())), self._processes[holder].name
            rows.append((in_all, self._who(shares), size(most), name, site.kind, site.label))
        return ["", title, *table("><><<<", rows), *remainder(len(sites), top)]

    def _who(self, indices: Iterable[int]) -> str:
        processes = [self._processes[index] for index in indices]
        if len(processes) == 1:
            return processes[0].name
        if len(processes) == len(self):
            return "all"
        ranks = [process.rank for process in processes if process.rank is not None]
        listed = number_ranges(ranks)
        if len(ranks) < len(processes) or len(listed) > _LIST_WIDTH:
            return f"{len(processes):,} of {len(self):,}"
        return f"ranks {listed}"


def _add_sites(shared: dict[Hashable, _SharedSite], sites: Iterable[Site], index: int) -> None:
    for site in sites:
        key = identity(site)
        if key not in shared:
            shared[key] = _SharedSite(site.kind, stack_label(site.stack))
        shared[key].bytes_by_process[index] += site.bytes


def _list_processes(worst_first: list[_Process], top: int) -> list[str]:
    rows = [("", "host", "GPU peak", "leaked", "errors", "report")]
    rows += [
        (
            process.name,
            process.host,
            size(process.peaks.get("gpu", 0)),
            size(process.leaked_bytes),
            f"{process.errors:,}",
            process.path,
        )
        for process in worst_first[:top]
    ]
    return ["", "Worst first", *table("<<>>><", rows), *remainder(len(worst_first), top)]
