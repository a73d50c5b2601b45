"""Pairs the sites of two runs whose builds, addresses and line numbers may all differ."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from posixpath import basename
from typing import Callable, NamedTuple, Optional

from ..reports.model import Frame, Site, Stack

# Parts of names that the toolchain picks afresh: clones of a function, nvcc's temporary files
# and library versions.
_UNSTABLE = re.compile(
    r" \[clone [^\]]*\]|\.(?:constprop|isra|part|cold|lto_priv|llvm)\b[.\d]*"
    r"|tmpxft_[0-9a-f_]+-\d+_|(?<=\.so)[.\d]+$"
)
_SEARCH_WINDOW = 64


class Pair(NamedTuple):
    """One site in both runs. A site that appeared has no `old`; one that went has no `new`."""

    old: Optional[Site]
    new: Optional[Site]


def pair_sites(old: Iterable[Site], new: Iterable[Site]) -> list[Pair]:
    """Matches by the whole call path, then by the allocating function if a caller changed."""
    pairs = [Pair(site, None) for site in combine(old)]
    pairs += [Pair(None, site) for site in combine(new)]
    for key in (_call_path, _allocating_function):
        pairs = _pair_singles(pairs, key)
    return pairs


def identity(site: Site) -> Hashable:
    """Equal for one site in any process of one build, whichever device it used."""
    return _call_path(site), _position(site)


def combine(sites: Iterable[Site]) -> list[Site]:
    """Adds up the sites that differ only in device, scope or folded frames."""
    combined: dict[Hashable, Site] = {}
    for site in sites:
        key = identity(site)
        earlier = combined.get(key)
        combined[key] = (
            earlier._replace(bytes=earlier.bytes + site.bytes, blocks=earlier.blocks + site.blocks)
            if earlier
            else site
        )
    return list(combined.values())


def _known_frames(stack: Stack) -> Stack:
    """Wrappers count, since which are folded depends on the run and on the release."""
    return tuple(frame for frame in stack if frame.wrapper or not frame.folded) or stack


def _frame_key(frame: Frame) -> tuple[str, str]:
    name = frame.short or frame.function or basename(frame.module or "")
    return _stable(name), _stable(basename(frame.file or ""))


def _stable(name: str) -> str:
    return _UNSTABLE.sub("", name)


def _call_path(site: Site) -> Hashable:
    return site.kind, tuple(map(_frame_key, _known_frames(site.stack)))


def _allocating_function(site: Site) -> Hashable:
    return site.kind, tuple(map(_frame_key, _known_frames(site.stack)[:1]))


def _position(site: Site) -> tuple[int, ...]:
    """Lines, or offsets where there are none. A rebuild shifts them but seldom reorders them."""
    return tuple(frame.line or frame.offset or 0 for frame in _known_frames(site.stack))


def _pair_singles(pairs: list[Pair], key: Callable[[Site], Hashable]) -> list[Pair]:
    result = []
    groups: defaultdict[Hashable, tuple[list[Site], list[Site]]] = defaultdict(lambda: ([], []))
    for pair in pairs:
        if pair.old and pair.new:
            result.append(pair)
        elif pair.old:
            groups[key(pair.old)][0].append(pair.old)
        elif pair.new:
            groups[key(pair.new)][1].append(pair.new)
    for old, new in groups.values():
        result += _pair_group(sorted(old, key=_position), sorted(new, key=_position))
    return result


def _pair_group(old: list[Site], new: list[Site]) -> list[Pair]:
    """Pairs sites that only their positions tell apart, such as several in one function."""
    if list(map(_position, old)) == list(map(_position, new)):
        return list(map(Pair, old, new))
    # The code moved, and an equal line number may be chance. An equal amount is better evidence.
    pairs: list[Pair] = []
    for key in (lambda site: (_amount(site), _position(site)), _amount):
        equal, old, new = _take_equal(old, new, key)
        pairs += equal
    if len(old) <= len(new):
        return pairs + [Pair(*found) for found in _align(old, new)]
    return pairs + [Pair(before, after) for after, before in _align(new, old)]


def _amount(site: Site) -> Hashable:
    return site.bytes, site.blocks


def _take_equal(
    old: list[Site], new: list[Site], key: Callable[[Site], Hashable]
) -> tuple[list[Pair], list[Site], list[Site]]:
    """The pairs with equal keys, and what is left of each list."""
    waiting: defaultdict[Hashable, list[Site]] = defaultdict(list)
    for site in reversed(old):
        waiting[key(site)].append(site)
    pairs, new_left = [], []
    for site in new:
        candidates = waiting[key(site)]
        if candidates:
            pairs.append(Pair(candidates.pop(), site))
        else:
            new_left.append(site)
    old_left = sorted((site for sites in waiting.values() for site in sites), key=_position)
    return pairs, old_left, new_left


def _align(fewer: list[Site], more: list[Site]) -> list[tuple[Optional[Site], Site]]:
    """Gives each of `fewer` its nearest of `more`, keeping both in order."""
    positions = list(map(_position, more))
    partners: dict[int, Site] = {}
    start = 0
    for index, site in enumerate(fewer):
        stop = min(len(more) - (len(fewer) - index - 1), start + _SEARCH_WINDOW)
        here = _position(site)
        distances = [sum(abs(a - b) for a, b in zip(here, p)) for p in positions[start:stop]]
        nearest = start + distances.index(min(distances))
        partners[nearest] = site
        start = nearest + 1
    return [(partners.get(index), site) for index, site in enumerate(more)]
