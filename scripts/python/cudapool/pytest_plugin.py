"""Markers and a switch that fail a test for its GPU memory.

Every pytest of an environment loads this, so it uses nothing newer than pytest 6.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Generator, Sequence

import pytest
from _pytest.runner import runtestprotocol

from .library import HOW_TO_START, is_loaded
from .reports.labels import stack_label
from .reports.model import Site
from .reports.text import counted, parse_size, remainder, size, table
from .scopes import Scope

_PEAK, _LEAKS = "limit_gpu_memory", "limit_gpu_leaks"
_MOST_SITES = 10


class _Check:
    """The scope stays open through the teardown, since what a fixture holds is no leak."""

    def __init__(self, peak_limit: int | None, leak_limit: int | None) -> None:
        self.peak_limit, self.leak_limit = peak_limit, leak_limit
        self.scope = Scope()
        self.problems: list[str] = []
        self.closing = contextlib.ExitStack()

    def judge_peak(self) -> None:
        self.scope.update()
        peak = self.scope.peak_bytes
        if self.peak_limit is not None and peak > self.peak_limit:
            title = f"held {size(peak)} at its peak, over the limit of {size(self.peak_limit)}"
            self.problems += _describe(title, self.scope.peak_sites)

    def judge_leaks(self) -> None:
        if self.leak_limit is not None and self._left() > self.leak_limit:
            gc.collect()
            if (left := self._left()) > self.leak_limit:
                over = f", over the limit of {size(self.leak_limit)}" if self.leak_limit else ""
                self.problems += _describe(f"left {size(left)} live{over}", self.scope.growth_sites)
        if self.scope.not_checked:
            self.problems.append(f"GPU memory: not checked, as {self.scope.not_checked}")

    def _left(self) -> int:
        """Freeing what an earlier test left makes up for nothing."""
        self.scope.update()
        return sum(site.bytes for site in self.scope.growth_sites)


# The tests that this plugin is running, each with its check once it has one.
_running: dict[pytest.Item, _Check | None] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cudapool").addoption(
        "--cudapool-leaks", action="store_true", help="fail each test that leaves GPU memory live"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_PEAK}(size): fail if the test's peak is higher")
    config.addinivalue_line("markers", f"{_LEAKS}(size=0): fail if the test leaves more live")
    if config.getoption("cudapool_leaks") and not is_loaded():
        raise pytest.UsageError(HOW_TO_START)


def pytest_runtest_setup(item: pytest.Item) -> None:
    peak_limit, leak_limit = _limit(item, _PEAK), _limit(item, _LEAKS)
    if leak_limit is None and item.config.getoption("cudapool_leaks"):
        leak_limit = 0
    if (peak_limit, leak_limit) == (None, None):
        return
    if not is_loaded():
        item.warn(pytest.PytestWarning(f"GPU memory is not checked: {HOW_TO_START}"))
    elif item not in _running:
        item.warn(pytest.PytestWarning("GPU memory is not checked: another plugin runs this test"))
    else:
        _running[item] = _Check(peak_limit, leak_limit)


def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """Holds the reports back until the teardown is over."""
    is_marked = item.get_closest_marker(_PEAK) or item.get_closest_marker(_LEAKS)
    if not is_loaded() or not (is_marked or item.config.getoption("cudapool_leaks")):
        return None
    _running[item] = None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    if check := _running.pop(item):
        with check.closing:
            for report in reports:
                if report.when == "call" and report.passed:
                    check.judge_leaks()
                    if check.problems:
                        report.outcome, report.longrepr = "failed", "\n".join(check.problems)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    check = _running.get(item)
    if check:
        check.closing.enter_context(check.scope)
    yield
    if check:
        check.judge_peak()


def _limit(item: pytest.Item, name: str) -> int | None:
    marker = item.get_closest_marker(name)
    if not marker:
        return None
    given = [*marker.args, *marker.kwargs.values()] or ([0] if name == _LEAKS else [])
    limit = parse_size(str(given[0])) if len(given) == 1 else None
    if limit is None:
        pytest.fail(f'{name} takes one size, such as 4096, "16M" or "0.5 GiB"', pytrace=False)
    return int(limit)


def _describe(title: str, sites: Sequence[Site]) -> list[str]:
    rows = [
        (size(site.bytes), counted(max(site.blocks, 0), _noun(site)), stack_label(site.stack))
        for site in sites[:_MOST_SITES]
    ]
    return [f"GPU memory: {title}", *table(">><", rows), *remainder(len(sites), _MOST_SITES)]


def _noun(site: Site) -> str:
    return {"tensor": "tensor", "cupy_array": "CuPy array"}.get(site.kind, "block")
