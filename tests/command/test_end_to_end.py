"""Reports that the library really wrote, through every subcommand."""

import json
import os
import resource
import shutil
import signal
import unittest

from tests import harness

from . import schema
from .browser import Browser, needs_chromium
from .samples import MIB
from .support import COMMAND, RUN, CommandTest, needs_library

SOLVER = harness.BUILD / "tests" / "command" / "solver"
LEAK_LINE = harness.line_of("tests/command/solver.c", "/* the leak */")
SECOND_FREE_LINE = harness.line_of("tests/command/solver.c", "/* the second free */")
SIMULATED_GPU = {"CUDASIM_MEMORY": 2048 * MIB}
SOLVER_FAILED = 3


def without_core():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@needs_library
class RealReports(CommandTest):
    def solve(self, name, *arguments, flags=(), program=SOLVER, status=0):
        """Runs the solver, and returns the report that it left in the file `name`."""
        command = [*RUN, "--json", name, *flags, "--", program, *arguments]
        result = self.cudapool(*command, env=SIMULATED_GPU, preexec_fn=without_core)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertNotIn("no CUDA call", result.stderr)
        return json.loads(self.read(name))

    def every_ending(self):
        suppress = ["--suppressions", self.write("known.supp", b"leak:save_checkpoint\n")]
        return {
            "clean": self.solve("clean", 0),
            "leaky": self.solve("leaky", 8),
            "suppressed": self.solve("suppressed", 2, flags=suppress),
            "tracked": self.solve("tracked", 2, flags=["--mode", "track", "--stack-depth", "0"]),
            "aborted": self.solve("aborted", 2, "abort", status=-signal.SIGABRT),
            "twice": self.solve("twice", 2, "double-free", status=SOLVER_FAILED),
            "full": self.solve("full", 2, flags=["--limit", "200M"], status=SOLVER_FAILED),
        }

    def test_flags_reach_the_library(self):
        flags = ["--limit", "1G", "--leak-exit-code", "23"]
        report = self.solve("r.json", 2, flags=flags, status=23)
        self.assertEqual((report["leaked_bytes"], report["warnings"]), (6 * MIB, []))
        self.assertIn(1024 * MIB, [total["limit_bytes"] for total in report["totals"]])

    def test_version_is_that_of_the_library(self):
        version = self.solve("r.json", 0)["version"]
        self.assertEqual(self.output("--version"), f"cudapool {version}\n")

    def test_cuda_use_is_seen_through_a_shell_and_another_run(self):
        inner = ["-c", '"$@"; true', "sh", *COMMAND, *RUN, SOLVER, 1]
        self.assertEqual(self.solve("r.json", *inner, program="sh")["leaked_blocks"], 1)

    @schema.needs_jsonschema
    def test_every_ending_meets_the_schema(self):
        for name, report in self.every_ending().items():
            with self.subTest(name):
                self.assertEqual(schema.violations(report), [])

    def test_every_ending_is_read(self):
        reports = self.every_ending()
        for name, report in reports.items():
            with self.subTest(name):
                self.assertIn("nothing grew", self.output("diff", name, name))
                folded = self.output("export", name, "--sites", "leaks").splitlines()
                weights = [int(line.rpartition(" ")[2]) for line in folded]
                self.assertEqual(sum(weights), report["leaked_bytes"])
        text = self.output("merge", *reports)
        self.assertIn("ran out of memory (full)", text)
        self.assertIn("ended by SIGABRT", text)
        self.assertIn(f"double free at main solver.c:{SECOND_FREE_LINE}", text)

    def test_diff_leads_to_the_line(self):
        self.solve("old.json", 2)
        self.solve("new.json", 5)
        text = self.output("diff", "old.json", "new.json", status=1)
        self.assertRegex(text, rf"\+9.00 MiB .* \+3 +device +save_checkpoint solver.c:{LEAK_LINE} ")

    def test_trace_reaches_the_peak(self):
        self.solve("r.json", 8)
        events = json.loads(self.output("export", "r.json", "--format", "perfetto"))["traceEvents"]
        live = [event["args"]["live"] for event in events if event["name"] == "GPU 0"]
        mesh, matrix, refinement, leaked_before = 112, 128, 152, 7 * 3
        self.assertEqual(max(live), (mesh + matrix + refinement + leaked_before) * MIB)
        self.assertEqual(live[-1], 8 * 3 * MIB)

    def test_program_name_of_odd_bytes(self):
        program = shutil.copy(SOLVER, self.folder / os.fsdecode(b'a\xff"<b>\x1b[2J'))
        self.solve("r.json", 1, program=program, flags=["--report", "none"])
        trace = json.loads(self.output("export", "r.json", "--format", "perfetto"))
        self.assertIn('a\\xff"<b>\\x1b[2J', trace["traceEvents"][0]["args"]["name"])

    @needs_chromium
    def test_every_ending_makes_a_page(self):
        page = Browser()
        self.addCleanup(page.close)
        verdicts = {}
        for name in self.every_ending():
            self.output("html", name, "-o", f"{name}.html")
            page.open(self.folder / f"{name}.html")
            self.assertEqual(page.problems(), [], name)
            verdicts[name] = page.texts("h1, #sites tbody tr:first-child .source")
        self.assertEqual(verdicts["leaky"], ["8 blocks leaked, 24.0 MiB", f"solver.c:{LEAK_LINE}"])
        self.assertEqual(verdicts["suppressed"][0], "No leaks")
        self.assertEqual(verdicts["aborted"][0], "4 blocks still live, 118 MiB")
        self.assertEqual(verdicts["twice"][0], "2 blocks leaked, 6.00 MiB; 1 error")

    @unittest.skipUnless(shutil.which("mpirun"), "mpirun is not installed")
    def test_mpirun(self):
        def ranks(count, steps):
            return ["-np", count, *COMMAND, *RUN, "--json", "rank%r.json", SOLVER, steps]

        open_mpi = {
            "OMPI_ALLOW_RUN_AS_ROOT": 1,
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
            "OMPI_MCA_rmaps_base_oversubscribe": 1,
            "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        }
        job = [*ranks(2, 1), ":", *ranks(1, 5), ":", *ranks(1, 0)]
        result = self.cudapool(*job, command=["mpirun"], env={**SIMULATED_GPU, **open_mpi})
        self.assertEqual(result.returncode, 0, result.stderr)
        text = self.output("merge", ".")
        self.assertIn("4 reports from 1 host: 3 leaked, 21.0 MiB in all", text)
        self.assertIn("Worst: rank 2 leaked 15.0 MiB in 5 blocks (./rank2.json)", text)
        self.assertRegex(text, rf"ranks 0-2 .* save_checkpoint solver.c:{LEAK_LINE} ")
