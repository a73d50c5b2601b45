"""The base of every GPU test: runs programs, and checks a report against marked source lines."""

import importlib.util
import re
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests import harness
from tests.gpu.process import execute

MiB = 1 << 20
SKIPPED = 77
FIRST_SCREEN = 40
PRELOAD = (harness.LIBRARY,)


def user_place(stack):
    frame = next((frame for frame in stack if not frame["folded"]), None)
    return frame and f"{Path(frame['file'] or '?').name}:{frame['line']}"


class GpuCase(unittest.TestCase):
    source = ""  # under tests/gpu; the program is named after it
    alone = False  # for tests that need the whole GPU
    slow = False  # started first
    timeout = 30

    def __init__(self, name):
        super().__init__(name)
        self.runs = []

    def command(self, scenario, variant=""):
        program = harness.BUILD / "gpu" / (Path(self.source).stem + variant)
        self.assertTrue(program.exists(), f"{program} is missing; run `make gpu-tests`")
        return [program, scenario]

    def execute(self, command, env=None, preload=PRELOAD):
        run = execute(command, env or {}, preload, self.timeout)
        self.runs.append(run)
        if run.status == SKIPPED:
            self.skipTest(run.stdout.strip())
        unloadable = run.status == 127 and "cannot open shared object file" in run.stderr
        if unloadable and "libcudapool" not in run.stderr:
            self.skipTest(run.stderr.strip())
        return run

    def succeed(self, scenario, env=None, variant="", preload=PRELOAD):
        """Runs a scenario, which makes checks of its own, under the library."""
        run = self.execute(self.command(scenario, variant), env, preload)
        self.assert_finished(run, scenario)
        self.assert_reported(run)
        return run

    def compare(self, scenario, env=None, variant=""):
        """Like succeed, and the output must be what it is without the library."""
        command = self.command(scenario, variant)
        with ThreadPoolExecutor() as pool:
            plain, pooled = pool.map(lambda each: self.execute(command, env, each), [(), PRELOAD])
        self.assertEqual(plain.status, 0, "it fails without the library")
        self.assert_finished(pooled, scenario)
        self.assertEqual(pooled.stdout, plain.stdout)
        self.assert_reported(pooled)
        return pooled

    def place(self, marker):
        path = f"tests/gpu/{self.source}"
        return f"{Path(path).name}:{harness.line_of(path, marker)}"

    def sites_at(self, report, section, marker):
        place = self.place(marker)
        sites = [site for site in report[section] if user_place(site["stack"]) == place]
        self.assertTrue(sites, f"nothing under {section} is at {place}")
        return sites

    def entry(self, run, section, **keys):
        found = [entry for entry in run.report[section] if keys.items() <= entry.items()]
        self.assertEqual(len(found), 1, f"entries of {section} with {keys}")
        return found[0]

    def assert_finished(self, run, scenario):
        self.assertEqual(run.status, 0)
        self.assertIn(f"{scenario} done", run.stdout)

    def assert_reported(self, run):
        self.assertTrue(run.json, "there is no JSON report")
        self.assertTrue(run.report["complete"], "the report says that it is incomplete")

    def assert_leak(self, run, marker, size, kind="device", blocks=1):
        sites = self.sites_at(run.report, "leaks", marker)
        found = [(site["kind"], site["bytes"], site["blocks"]) for site in sites]
        self.assertEqual(found, [(kind, size, blocks)], f"the leak at {self.place(marker)}")

    def assert_leak_count(self, run, count):
        self.assertEqual(len(run.report["leaks"]), count, "sites that leaked")

    def assert_clean(self, run):
        report = run.report
        self.assertGreater(sum(entry["allocations"] for entry in report["memory"]), 0)
        self.assert_leak_count(run, 0)
        self.assertEqual((report["leaked_bytes"], len(report["errors"])), (0, 0))
        self.assertEqual(len(report["growth"]), 0, "sites that grew")

    def assert_explained(self, run):
        row = self.entry(run, "footprint", device=0)
        if row["driver_bytes"] is None:
            self.skipTest("NVML gives no figure for this process")
        self.assertLessEqual(row["unexplained_bytes"], row["driver_bytes"] / 20)

    def assert_reuse(self, run, at_least):
        self.assertGreaterEqual(self.entry(run, "pools", kind="device")["hits"], at_least)

    def assert_on_first_screen(self, text, marker):
        screen = "\n".join(text.splitlines()[:FIRST_SCREEN])
        place = self.place(marker)
        found = re.search(re.escape(place) + r"\b", screen)
        self.assertTrue(found, f"{place} is not on the first screen")


class PythonCase(GpuCase):
    package = ""
    slow = True
    timeout = 50

    def setUp(self):
        if not importlib.util.find_spec(self.package):
            self.skipTest(f"{self.package} is not installed")

    def command(self, scenario, variant=""):
        return [sys.executable, harness.ROOT / "tests/gpu" / self.source, scenario]
