"""Measurements, targets, and how they are written."""

import math
import statistics
from dataclasses import dataclass, field

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30


def digits(number):
    """Three significant digits, without an exponent."""
    decimals = 2 - math.floor(math.log10(abs(number))) if number else 0
    return f"{number:,.{max(decimals, 0)}f}"


def duration(seconds):
    if abs(seconds) >= 1:
        return f"{digits(seconds)} s"
    return f"{digits(seconds * 1e3)} ms" if abs(seconds) >= 1e-3 else f"{digits(seconds * 1e6)} us"


def size(count):
    for unit, name in ((GiB, "GiB"), (MiB, "MiB"), (KiB, "KiB")):
        if count >= unit:
            return f"{count // unit if count % unit == 0 else digits(count / unit)} {name}"
    return f"{count} B"


def print_table(title, note, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(f"\n## {title}\n\n{note}\n\n{table}", flush=True)


@dataclass
class Measurement:
    """Without samples its figures are NaN, and so is every ratio that is taken from them."""

    samples: list = field(default_factory=list)
    turns: list = field(default_factory=list)  # the median of each burst
    reserved: int = 0
    extras: dict = field(default_factory=dict)
    all_extras: list = field(default_factory=list)
    absent: str = ""  # why there is nothing

    def add(self, answer):
        self.extras = dict(answer)
        samples = self.extras.pop("samples")
        self.samples += samples
        self.turns += [statistics.median(samples)] if samples else []
        self.all_extras.append(self.extras)
        self.reserved = max(self.reserved, self.extras.pop("reserved"))

    @property
    def median(self):
        return statistics.median(self.samples) if self.samples and not self.absent else math.nan

    @property
    def spread(self):
        """Half the interquartile range, as a share of the median."""
        if len(self.samples) < 2:
            return 0
        lower, _, upper = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (upper - lower) / 2 / self.median

    def __str__(self):
        if self.absent:
            return self.absent
        memory = f" ({size(self.reserved)})" if self.reserved else ""
        return f"{duration(self.median)} ±{self.spread:.1%}{memory}"


class Ratio(float):
    """The median of the ratios between bursts of the same turn, with its 90% interval."""

    def __new__(cls, upper, lower):
        ratios = sorted(a / b for a, b in zip(upper.turns, lower.turns))
        if upper.absent or lower.absent or not ratios:
            ratios = [math.nan]
        self = super().__new__(cls, statistics.median(ratios))
        # The sign test, by its normal approximation. Up to five turns give the whole range.
        rank = max(0, math.floor((len(ratios) - 1.645 * math.sqrt(len(ratios))) / 2 - 0.5))
        self.low, self.high = ratios[rank], ratios[-1 - rank]
        return self

    def as_times(self):
        return f"{times(self)} ({digits(self.low)} to {digits(self.high)})"

    def as_change(self):
        return f"{self - 1:+.1%} ({self.low - 1:+.1%} to {self.high - 1:+.1%})"


def times(ratio):
    return "n/a" if math.isnan(ratio) else f"{digits(ratio)}x"


@dataclass
class Target:
    measure: str
    goal: str
    figure: str
    verdict: str

    @classmethod
    def judge(cls, measure, goal, value, meets, write=times):
        if math.isnan(value):
            return cls(measure, goal, "n/a", "not measured")
        return cls(measure, goal, write(value), "met" if meets(value) else "**missed**")


def speedup_target(measure, slower, faster, at_least):
    ratio, goal = Ratio(slower, faster), f"at least {at_least}x"
    return Target.judge(measure, goal, ratio, lambda r: r >= at_least, Ratio.as_times)


def slowdown_target(measure, measured, baseline, at_most):
    ratio, goal = Ratio(measured, baseline), f"at most {at_most:.0%} slower"
    return Target.judge(measure, goal, ratio, lambda r: r - 1 <= at_most, Ratio.as_change)


def plain_figure(measure, measured, baseline):
    ratio = Ratio(measured, baseline)
    return Target(measure, "none", "n/a" if math.isnan(ratio) else ratio.as_change(), "")
