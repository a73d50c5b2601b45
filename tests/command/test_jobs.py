"""`cudapool run` over several processes, and over those that end unseen."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import unittest

from tests import harness
from tests.command.support import COMMAND, RUN, CommandTest, environment, needs_library
from tests.service import eventually

WORKER = [sys.executable, str(harness.ROOT / "tests/command/worker.py")]
IN_SHELL = shlex.join(WORKER)
LINE = f"use_gpu worker.py:{harness.line_of('tests/command/worker.py', '# the block')}"
GATE = ["--leak-exit-code", "23"]

GO_PROGRAM = """package main

// #include <stddef.h>
// int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
// int cuMemAlloc_v2(void **, size_t);
// int leak(void) {
//     void *context, *block;
//     return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
//            cuMemAlloc_v2(&block, 1 << 20);
// }
import "C"

func main() { C.leak() }
"""


@needs_library
class Descendants(CommandTest):
    def test_a_workers_leak_fails_the_gate(self):
        for method in "fork", "spawn", "forkserver":
            with self.subTest(method):
                result = self.cudapool(*RUN, *GATE, *WORKER, "workers", method, "tidy", "leaks")
                self.assertEqual(result.returncode, 23, result.stderr)
                summary = result.stderr.split("cudapool: the job, ")[1].splitlines()
                self.assertEqual(summary[0], "2 processes: 1 leaked, 32.0 MiB in all")
                self.assertIn(LINE, summary[2])

    def test_a_forked_worker_keeps_its_status(self):
        self.assertEqual(
            self.cudapool(*RUN, *GATE, *WORKER, "workers", "fork", "leaks").stdout, "0\n"
        )

    def test_tidy_workers_pass(self):
        result = self.cudapool(*RUN, *GATE, *WORKER, "workers", "fork", "tidy", "tidy")
        self.assertEqual(result.returncode, 0)
        self.assertIn("the job, 2 processes: no leaks", result.stderr)

    def test_the_programs_own_failure_wins(self):
        script = f"{IN_SHELL} workers fork leaks; exit 5"
        self.assertEqual(self.cudapool(*RUN, *GATE, "sh", "-c", script).returncode, 5)

    def test_no_report_means_no_summary(self):
        self.output(
            *RUN, *GATE, "--report", "none", *WORKER, "workers", "fork", "leaks", "tidy", status=23
        )

    def test_one_run_inside_another(self):
        inner = shlex.join([*COMMAND, *RUN, *WORKER, "killed", "later"])
        result = self.cudapool(*RUN, *GATE, "sh", "-c", f"{inner}; true")
        self.assertEqual((result.returncode, result.stderr.count("last known state")), (23, 1))

    def test_a_daemon_is_named_and_not_waited_for(self):
        script = f"{IN_SHELL} daemon >/dev/null 2>&1 & until [ -e started ]; do sleep 0.1; done"
        result = self.cudapool(*RUN, *GATE, "sh", "-c", script)
        self.assertEqual(result.returncode, 0)
        self.assertIn("the job, 1 process: 1 still running", result.stderr)

    def test_the_folder_of_a_killed_command_is_removed_by_the_next(self):
        env = {"TMPDIR": self.folder}
        command = [*COMMAND, *RUN, *WORKER, "daemon"]
        with subprocess.Popen(command, cwd=self.folder, env=environment(env)) as first:
            self.addCleanup(first.kill)
            eventually((self.folder / "started").exists, "it started")
            self.cudapool(*RUN, "true", env=env)
            self.assertEqual(len(os.listdir(self.folder)), 2)
            first.kill()
        self.cudapool(*RUN, "true", env=env)
        self.assertEqual(os.listdir(self.folder), ["started"])


@needs_library
class Unseen(CommandTest):
    def test_the_last_state_goes_where_the_report_would(self):
        result = self.cudapool(*RUN, "--json", "r%n.json", *WORKER, "killed", "later")
        self.assertEqual(result.returncode, -signal.SIGKILL)
        self.assertIn("This state has all its CUDA calls", result.stderr)
        self.assertIn("last known state; 1 block live, 32.0 MiB", result.stderr)
        self.assertIn(LINE, " ".join(result.stderr.split()))
        report = json.loads(self.read("r1.json"))
        self.assertEqual((report["ended_by"], report["age_ms"]), ("unseen", 0))
        self.assertIn("ended unseen", self.output("merge", "r1.json"))

    def test_later_calls_give_it_an_age(self):
        def ends_before_the_next_save():
            result = self.cudapool(*RUN, "--json", "r.json", *WORKER, "killed", "after more")
            return json.loads(self.read("r.json"))["age_ms"] and result.stderr

        said = eventually(ends_before_the_next_save, "a state had an age")
        self.assertRegex(said, r"This state is \d\.\d s older than its last CUDA call")

    def test_only_an_exact_and_empty_state_passes_the_gate(self):
        for when, status in ("tidy", 0), ("later", 23), ("at once", 23):
            with self.subTest(when):
                script = f"{IN_SHELL} killed '{when}'; true"
                self.assertEqual(self.cudapool(*RUN, *GATE, "sh", "-c", script).returncode, status)

    @unittest.skipUnless(shutil.which("go"), "needs Go")
    def test_go(self):
        self.write("leak.go", GO_PROGRAM.encode())
        build = {
            "CGO_ENABLED": 1,
            "CC": "gcc",
            "CGO_LDFLAGS": f"-L{harness.SIMULATOR} -lcuda",
            "GOCACHE": harness.BUILD / "go",
        }
        subprocess.run(
            ["go", "build", "leak.go"], cwd=self.folder, env=environment(build), check=True
        )
        result = self.cudapool(*RUN, *GATE, "./leak")
        self.assertEqual(result.returncode, 23)
        self.assertIn("This state has all its CUDA calls", result.stderr)
        self.assertRegex(result.stderr, r"Live: 1.00 MiB in 1 block on GPU 0\n +leak +leak.go:")
