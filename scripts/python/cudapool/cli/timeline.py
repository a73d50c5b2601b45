"""Turns a report's timeline into steps that a chart can draw."""

import math
from typing import NamedTuple

from ..reports.model import Total

# A full timeline has 512 points, and has at least half as many just after it is thinned.
_FEWEST_INTERVALS = 256


class Step(NamedTuple):
    """Values that hold from time_ms until the next step."""

    time_ms: int
    live_bytes: int
    reserved_bytes: int


def steps(total: Total, duration_ms: int) -> list[Step]:
    """Each point's highest value for one interval, then its end value until the next point.

    Drawing the highest value up to the next point would turn a spike before a quiet spell into a
    plateau.
    """
    points = sorted(total.timeline)
    if not points:
        return []
    # The report does not give the interval, but every point starts at a multiple of it.
    longest_ms = max(1, -(-duration_ms // _FEWEST_INTERVALS))
    interval_ms = min(longest_ms, math.gcd(*(point.time_ms for point in points)) or longest_ms)
    end_ms = max(duration_ms, points[-1].time_ms + 1)
    result = []
    for point, next_ms in zip(points, [later.time_ms for later in points[1:]] + [end_ms]):
        result.append(Step(point.time_ms, point.live_bytes, point.reserved_bytes))
        settled_ms = point.time_ms + interval_ms
        if point.end_bytes != point.live_bytes and settled_ms < next_ms:
            result.append(Step(settled_ms, point.end_bytes, point.reserved_bytes))
    result.append(Step(end_ms, points[-1].end_bytes, points[-1].reserved_bytes))
    return result
