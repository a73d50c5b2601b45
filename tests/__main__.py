"""Runs the named suites, with a line for each and one summary. make test builds them first."""

import os
import re
import subprocess
import sys
import time
import unittest

from tests import harness


class UnitProgram(unittest.TestCase):
    """One cmocka program, counted as the tests that it holds."""

    def __init__(self, name):
        super().__init__()
        self.name, self.passes, self.skips = name, 0, 0

    def __str__(self):
        return self.name

    def runTest(self):
        command = [*harness.EMULATOR, harness.BUILD / "tests/unit" / self.name]
        done = subprocess.run(command, capture_output=True, errors="replace")
        self.passes = done.stdout.count("[       OK ]")
        self.skips = len(re.findall(r"\[  SKIPPED \] \w+$", done.stdout, re.MULTILINE))
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)


def run_suite(name):
    """Returns the numbers passed, skipped and failed."""
    result = unittest.TestResult()
    result.buffer = "TEST_REAL_GPU" not in os.environ  # there, the printed figures matter
    programs = []
    if name == "unit":
        sources = sorted((harness.ROOT / "tests/unit").glob("test_*.c"))
        programs = [UnitProgram(source.stem) for source in sources]
        suite = unittest.TestSuite(programs)
    else:
        suite = unittest.TestLoader().discover(f"tests/{name}", top_level_dir=".")
    suite.run(result)
    failures = result.failures + result.errors
    for test, trace in failures:
        print(f"FAILED {test}\n{trace}")
    for reason in sorted({reason for _, reason in result.skipped}):
        print(f"  skipped in {name}: {reason}")
    if programs:
        return sum(p.passes for p in programs), sum(p.skips for p in programs), len(failures)
    stopped = {getattr(test, "test_case", test) for test, _ in failures + result.skipped}
    return max(result.testsRun - len(stopped), 0), len(result.skipped), len(failures)


def summary(name, counts, start):
    passed, skipped, failed = counts
    seconds = time.monotonic() - start
    return f"{name:12}{passed:5} passed, {skipped} skipped, {failed} failed in {seconds:.0f} s"


def main(names):
    began, rows = time.monotonic(), []
    for name in names:
        start = time.monotonic()
        rows.append(run_suite(name))
        print(summary(name, rows[-1], start), flush=True)
    totals = [sum(column) for column in zip(*rows)]
    if len(rows) > 1:
        print(summary("all", totals, began))
    return 1 if totals[2] or not all(passed for passed, _, _ in rows) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
