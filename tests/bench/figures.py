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
    reserved: int = 0
    extras: dict = field(default_factory=dict)
    absent: str = ""  # why there is nothing

    def add(self, answer):
        self.extras = dict(answer)
        self.samples += self.extras.pop("samples")
        self.reserved = max(self.reserved, self.extras.pop("reserved"))

    @property
    def median(self):
        return statistics.median(self.samples) if self.samples and not self.absent else math.nan

    @property
    def spread(self):
        """Half the interquartile range, as a share of the median."""
        lower, _, upper = statistics.quantiles(self.samples, n=4, method="inclusive")
        return (upper - lower) / 2 / self.median

    def __str__(self):
        if self.absent:
            return self.absent
        memory = f" ({size(self.reserved)})" if self.reserved else ""
        return f"{duration(self.median)} ±{self.spread:.1%}{memory}"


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
    ratio = slower.median / faster.median
    return Target.judge(measure, f"at least {at_least}x", ratio, lambda r: r >= at_least)


def slowdown_target(measure, measured, baseline, at_most):
    change = measured.median / baseline.median - 1
    goal = f"at most {at_most:.0%} slower"
    return Target.judge(measure, goal, change, lambda c: c <= at_most, "{:+.1%}".format)
