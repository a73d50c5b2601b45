"""A stretch of the run, with its own peak and growth.

The library keeps one mark, and says what has changed since. Every entry and exit moves it, and
hands those changes to all open scopes, so that scopes can nest and overlap.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple, Optional

from .errors import CudapoolError
from .library import Form, fetch, loaded
from .reports.decoding import decoder_for
from .reports.model import TENSOR_KINDS, Cache, Site

_Amounts = dict[Hashable, Site]

_lock = threading.RLock()
_open: list["Scope"] = []


class _Changes(NamedTuple):
    before: tuple[Site, ...] = ()
    peak: tuple[Site, ...] = ()
    after: tuple[Site, ...] = ()
    caches: tuple[Cache, ...] = ()
    not_checked: Optional[str] = None


class Scope:
    """Measures the whole process, and leaves out what is kept or suppressed. The figures are those
    of the exit, or of the last `update`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.not_checked: Optional[str] = None  # why the figures may be too low
        self._is_named = False
        self._net: _Amounts = {}
        self._peaks: dict[Hashable, list[Site]] = {}

    def __enter__(self) -> "Scope":
        with _lock:
            if self in _open:
                raise CudapoolError("this scope is already open")
            _move_mark()
            self._net, self._peaks, self.not_checked = {}, {}, None
            _open.append(self)
        self._is_named = not loaded().cudapool_scope_push(self.name.encode(errors="replace"))
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_named:
            loaded().cudapool_scope_pop()
        with _lock:
            try:
                _move_mark()
            finally:
                _open.remove(self)

    def update(self) -> None:
        with _lock:
            _move_mark()

    @property
    def peak_bytes(self) -> int:
        """The most that was held above the level at the entry."""
        return sum(map(_bytes_of, self._peaks.values()))

    @property
    def peak_sites(self) -> list[Site]:
        return _risen(site for sites in self._peaks.values() for site in sites)

    @property
    def growth_bytes(self) -> int:
        """What is held now, less what was held at the entry."""
        return _bytes_of(self._net.values())

    @property
    def growth_sites(self) -> list[Site]:
        """The sites that hold more than they did, and how much more."""
        return _risen(self._net.values())

    def _take(self, changes: _Changes) -> None:
        unseen = [cache.framework for cache in changes.caches if not cache.seen]
        hidden = f"what is inside {unseen[0]}'s cache is not seen" if unseen else None
        self.not_checked = self.not_checked or changes.not_checked or hidden
        base = _added(self._net, changes.before, -1)
        self._net = _added(base, changes.after, 1)
        for moment in _added(base, changes.peak, 1), self._net:
            # Each of these has a peak of its own, at its own moment.
            layers = defaultdict(list)
            for site in moment.values():
                layers[site.kind in TENSOR_KINDS, site.space, site.device].append(site)
            for layer, sites in layers.items():
                if _bytes_of(sites) > _bytes_of(self._peaks.get(layer, ())):
                    self._peaks[layer] = sites


def scope(name: str = "") -> Scope:
    """For `with`. A name also files this thread's allocations under it in the report."""
    return Scope(name)


def _move_mark() -> None:
    content = fetch(Form.CHANGES)
    if content and _open:
        changes = decoder_for(_Changes)(json.loads(content))
        for each in _open:
            each._take(changes)


def _added(amounts: _Amounts, sites: Iterable[Site], sign: int) -> _Amounts:
    result = dict(amounts)
    for site in sites:
        key = site.kind, site.device, site.stack
        known = result.pop(key, site._replace(bytes=0, blocks=0))
        size, blocks = known.bytes + sign * site.bytes, known.blocks + sign * site.blocks
        if size or blocks:
            result[key] = known._replace(bytes=size, blocks=blocks)
    return result


def _bytes_of(sites: Iterable[Site]) -> int:
    return sum(site.bytes for site in sites)


def _risen(sites: Iterable[Site]) -> list[Site]:
    return sorted((site for site in sites if site.bytes > 0), key=lambda site: -site.bytes)
