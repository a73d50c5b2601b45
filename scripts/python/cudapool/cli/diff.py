"""`cudapool diff`: which sites grew between two runs, and whether that is too much."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..errors import CudapoolError
from ..reports.labels import caveats, space_name, stack_label
from ..reports.model import Report, Site, error_count, peak_holders
from ..reports.text import counted, parse_size, remainder, size, size_change, table
from .matching import Pair, pair_sites

SECTIONS = ("leaks", "peak", "growth")


class Threshold(NamedTuple):
    amount: Fraction
    is_percentage: bool

    def allowance(self, old_total: int) -> Fraction:
        return self.amount * old_total / 100 if self.is_percentage else self.amount


class Comparison(NamedTuple):
    lines: list[str]
    past_threshold: bool


class _Change(NamedTuple):
    site: Site
    old_bytes: int
    new_bytes: int
    more_blocks: int
    note: str

    @property
    def growth(self) -> int:
        return self.new_bytes - self.old_bytes


def parse_threshold(text: str) -> Threshold:
    bare = text.strip(" \t\r\n\"'")
    is_percentage = re.fullmatch(r"[\d.]+ *%", bare) is not None
    amount = parse_size(bare[:-1] if is_percentage else bare)
    if amount is None:
        raise CudapoolError(f"--threshold cannot be '{text}'; it accepts 4096, 16M, 0.5G or 5%")
    return Threshold(amount, is_percentage)


def compare(
    old: Report, new: Report, threshold: Threshold, sections: Sequence[str], top: int
) -> Comparison:
    excesses = ["the new run was not checked"] if new.not_checked else []
    totals = [("", "old", "new", "change")]
    details: list[str] = []
    if "leaks" in sections:
        changes = _changes(old.leaks, new.leaks)
        excesses += _leak_excesses(old, new, changes, threshold)
        totals.append(_total_row("Leaked", old.leaked_bytes, new.leaked_bytes))
        details += _list_changes("Leaks", changes, top)
    if "peak" in sections:
        # Only totals are judged: a peak that moves to another moment changes all of its sites.
        old_peaks, new_peaks = _peaks(old), _peaks(new)
        old_sites, new_sites = old.peak, new.peak
        if old.tensors.peak and new.tensors.peak:
            for peaks, run in (old_peaks, old), (new_peaks, new):
                peaks["tensors"] = sum(site.bytes for site in run.tensors.peak)
            old_sites, new_sites = peak_holders(old), peak_holders(new)
        for space in {**old_peaks, **new_peaks}:
            name, growth = f"{space_name(space)} peak", new_peaks[space] - old_peaks[space]
            totals.append(_total_row(name, old_peaks[space], new_peaks[space]))
            if growth > threshold.allowance(old_peaks[space]):
                excesses.append(f"{name} grew by {size(growth)}")
        details += _list_changes("Held at the peak", _changes(old_sites, new_sites), top)
        if old.footprint and new.footprint:
            before, after = (sum(row.bytes for row in run.footprint) for run in (old, new))
            totals.append(_total_row("GPU footprint", before, after))
    if "growth" in sections and (old.growth or new.growth):
        # Shown and not judged: only CUDAPOOL_MAX_GROWTH makes growth fail.
        before, after = (sum(site.bytes for site in run.growth) for run in (old, new))
        totals.append(_total_row("Kept growing", before, after))
        details += _list_changes("Kept growing", _changes(old.growth, new.growth), top)

    verdict = "; ".join(excesses) or "nothing grew past the threshold"
    if "growth" in sections and new.growth:
        verdict += f"; {counted(len(new.growth), 'site')} kept growing within the new run"
    lines = [f"cudapool diff: {verdict}", *_notes(old, new), "", *table("<>>>", totals), *details]
    return Comparison(lines, bool(excesses))


def _changes(old: Iterable[Site], new: Iterable[Site]) -> list[_Change]:
    changes = [change for pair in pair_sites(old, new) for change in _change_in(pair)]
    return sorted(changes, key=lambda change: (change.growth < 0, -abs(change.growth)))


def _change_in(pair: Pair) -> list[_Change]:
    old, new = pair
    site = new or old
    old_bytes, old_blocks = (old.bytes, old.blocks) if old else (0, 0)
    new_bytes, new_blocks = (new.bytes, new.blocks) if new else (0, 0)
    if site is None or (old_bytes, old_blocks) == (new_bytes, new_blocks):
        return []
    note = "new" if old is None else "gone" if new is None else ""
    return [_Change(site, old_bytes, new_bytes, new_blocks - old_blocks, note)]


def _leak_excesses(
    old: Report, new: Report, changes: list[_Change], threshold: Threshold
) -> list[str]:
    allowance = threshold.allowance(old.leaked_bytes)
    growth = new.leaked_bytes - old.leaked_bytes
    if growth > allowance:
        return [f"leaks grew by {size(growth)}"]
    # A site that the old report has only in a sum is no larger than any that it lists.
    unlisted = -1
    if any(site.summed_sites for site in old.leaks):
        unlisted = min((site.bytes for site in old.leaks if not site.summed_sites), default=-1)
    # Fixing one leak must not hide another, and nor must a size that could not be measured.
    grown = sum(
        change.growth > allowance
        or (change.site.size_unknown and change.more_blocks > 0 and not threshold.amount)
        for change in changes
        if not change.site.summed_sites and change.new_bytes > unlisted
    )
    return [f"{counted(grown, 'leak')} grew"] if grown else []


def _peaks(report: Report) -> Counter[str]:
    """Summed over devices, so that a run on another GPU still compares."""
    peaks: Counter[str] = Counter()
    for total in report.totals:
        peaks[total.space] += total.peak_bytes
    return peaks


def _notes(old: Report, new: Report) -> list[str]:
    notes = [f"  The old run {note}" for note in caveats(old)]
    notes += [f"  The new run {note}" for note in caveats(new)]
    if error_count(old) != error_count(new):
        notes.append(f"  Errors went from {error_count(old):,} to {error_count(new):,}")
    return notes


def _total_row(name: str, old: int, new: int) -> tuple[str, str, str, str]:
    return name, size(old), size(new), size_change(new - old)


def _list_changes(title: str, changes: list[_Change], top: int) -> list[str]:
    if not changes:
        return []
    rows = [("change", "old", "new", "blocks", "kind", "site")]
    rows += [
        (
            size_change(change.growth),
            size(change.old_bytes),
            size(change.new_bytes),
            f"{change.more_blocks:+,}" if change.more_blocks else "0",
            change.site.kind,
            stack_label(change.site.stack) + (f" ({change.note})" if change.note else ""),
        )
        for change in changes[:top]
    ]
    return ["", title, *table(">>>><<", rows), *remainder(len(changes), top)]
