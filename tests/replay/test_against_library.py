"""A trace that the library wrote replays to the figures of the library's own report."""

import tempfile
from pathlib import Path

from tests import harness

from .support import DOES_NOT_FIT, FITS, ReplayTest, settings

CHURN = harness.BUILD / "tests" / "replay" / "churn"
DEVICE_MEMORY = "4G"


class AgainstLibrary(ReplayTest):
    def record(self, options):
        """Returns the trace, the report and the number of allocations that failed."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "trace.csv"
            env = {"CUDASIM_MEMORY": DEVICE_MEMORY, "CUDAPOOL_TRACE": path, **settings(options)}
            result = harness.run_reported([CHURN], env)
            self.assertEqual(result.returncode, 0, result.stderr)
            return path.read_bytes(), result.report, int(result.stdout)

    def compare(self, recorded_with=None, **options):
        """Returns the replay's figures."""
        content, report, failures = self.record(options)
        if recorded_with:
            content = self.record(recorded_with)[0]
        arguments = ["--device-memory", DEVICE_MEMORY, "-"]
        found = self.figures_of(content, arguments, DOES_NOT_FIT if failures else FITS, **options)
        (pool,), (memory,) = report["pools"], report["memory"]
        unpooled = memory["allocations"] - pool["requests"]
        self.assertEqual(found["Hit rate"], (pool["hits"], pool["requests"]))
        in_slabs = found.get("Peak in slabs", found["Peak reserved"])
        self.assertEqual(in_slabs, pool["peak_reserved_bytes"])
        self.assertEqual(found.get("Unpooled", 0), unpooled)
        self.assertEqual(found["Driver allocations"], pool["driver_allocations"] + unpooled)
        if not unpooled:
            self.assertEqual(found["Driver frees"], pool["driver_frees"])
        self.assertEqual(found["Peak requested"], memory["peak_bytes"])
        self.assertEqual(found["Never freed"], memory["live_bytes"])
        self.assertEqual(found.get("Recorded failures", (0, 0)), (failures, 0))
        return found

    def test_defaults(self):
        self.assertEqual(self.compare()["Hit rate"][1], 3000)

    def test_a_tight_idle_cap(self):
        self.assertGreater(self.compare(max_idle="8M")["Idle cap misses"], 0)

    def test_no_sharing(self):
        self.compare(max_shared=0)

    def test_an_initial_slab(self):
        self.compare(initial_size="5%")

    def test_a_limit_that_brings_failures_and_unpooled_blocks(self):
        found = self.compare(limit="121M")
        self.assertGreater(found["Recorded failures"][0], 0)
        self.assertGreater(found["Unpooled"], 0)

    def test_a_trace_from_other_options_predicts_the_run(self):
        self.compare(recorded_with={"mode": "track"}, limit="1G", max_idle="64M")
