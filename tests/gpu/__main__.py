"""Runs the tests that need a real GPU, several at a time.

If TEST_KEEP_REPORTS names a folder, each test's text and JSON reports are saved there.
"""

import argparse
import os
import sys
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests import harness
from tests.gpu.device import require_gpu


def flatten(suite):
    for member in suite:
        yield from flatten(member) if isinstance(member, unittest.TestSuite) else [member]


def name_of(test):
    module, _, method = test.id().split(".")[-3:]
    return f"{module.removeprefix('test_')}.{method.removeprefix('test_')}"


def select(filters):
    loader = unittest.TestLoader()
    suite = loader.discover(str(Path(__file__).parent), top_level_dir=str(harness.ROOT))
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    tests = list(flatten(suite))
    for text in filters:
        if not any(text in name_of(test) for test in tests):
            sys.exit(f"No test's name contains {text!r}; --list shows them.")
    return [test for test in tests if not filters or any(text in name_of(test) for text in filters)]


def keep_reports(test, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, run in enumerate(run for run in test.runs if run.json or run.text):
        stem = name_of(test) + (f".{number}" if number else "")
        (folder / f"{stem}.txt").write_text(run.text or run.stderr, "utf-8")
        (folder / f"{stem}.json").write_text(run.json, "utf-8")


def run_test(test):
    """Prints one line, and returns the verdict and the traceback of a failure."""
    result, start = unittest.TestResult(), time.monotonic()
    test.run(result)
    trouble = "".join(text for _, text in result.errors + result.failures)
    verdict = "FAILED" if trouble else "skipped" if result.skipped else "passed"
    reason = "".join(f": {text}" for _, text in result.skipped)
    seconds = time.monotonic() - start
    print(f"{verdict:8}{seconds:5.1f} s  {name_of(test)}{reason}\n", end="", flush=True)
    if folder := os.environ.get("TEST_KEEP_REPORTS"):
        keep_reports(test, Path(folder))
    return verdict, trouble


def run_all(tests, jobs):
    shared = sorted((test for test in tests if not test.alone), key=lambda test: not test.slow)
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(zip(shared, pool.map(run_test, shared)))
    return outcomes + [(test, run_test(test)) for test in tests if test.alone]


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.gpu", description=__doc__)
    parser.add_argument("filters", nargs="*", help="run only tests whose name contains one")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 16))
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    options = parser.parse_args()
    tests = select(options.filters)
    if options.list:
        print("\n".join(map(name_of, tests)))
        return 0
    gpu = require_gpu()
    if not harness.LIBRARY.exists():
        sys.exit(f"{harness.LIBRARY} is missing; run `make`.")
    print(f"{len(tests)} tests on {gpu}", flush=True)
    start = time.monotonic()
    outcomes = run_all(tests, options.jobs)
    failures = [(test, trouble) for test, (_, trouble) in outcomes if trouble]
    for test, trouble in failures:
        print(f"\n==== {name_of(test)}\n{trouble}" + "\n".join(run.describe() for run in test.runs))
    print()
    for test, trouble in failures:
        reason = next(line for line in trouble.splitlines()[1:] if not line.startswith(" "))
        print(f"FAILED {name_of(test)}: {reason[:160]}")
    counts = Counter(verdict for _, (verdict, _) in outcomes)
    summary = ", ".join(
        f"{counts[each]} {each.lower()}" for each in ("passed", "skipped", "FAILED")
    )
    print(f"{summary} in {time.monotonic() - start:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
