"""Tensors and arrays of unmodified scripts, in the report and the commands."""

import json
import re
import shutil
import subprocess
import unittest

from tests.command import schema
from tests.command.browser import Browser, needs_chromium
from tests.python.support import MIB, PythonTest, by_line

TRAINING = """
    import torch
    weights = torch.matmul(3 << 20)  # weights
    history = []
    for step in range(100):
        scratch = torch.Tensor(1 << 20)  # scratch
        if KEEPS:
            history.append(torch.Tensor(1 << 20))  # history
        del scratch
"""
ARRAYS = """
    import cupy, threading
    arrays = [cupy.ndarray(4096)]  # main
    thread = threading.Thread(target=lambda: arrays.append(cupy.ndarray(8192)))  # thread
    thread.start()
    thread.join()
"""


def training(keeps):
    return TRAINING.replace("KEEPS", str(keeps))


class Tensors(PythonTest):
    def save(self, name, keeps):
        return self.write(name, self.play(training(keeps)).report)

    def test_a_growing_line_is_in_the_verdict_and_fails_only_the_growth_gate(self):
        result = self.play(training(True), env={"CUDAPOOL_LEAK_EXIT_CODE": 23})
        self.assertIn("kept growing", result.stderr.splitlines()[0])
        tensors = result.report["tensors"]
        self.assertEqual(list(by_line(tensors["growth"])), ["history"])
        self.assertEqual(
            by_line(tensors["peak"]), {"weights": 11 * MIB, "history": 100 * MIB, "scratch": MIB}
        )
        gate = {"CUDAPOOL_LEAK_EXIT_CODE": 23, "CUDAPOOL_MAX_GROWTH": "50M"}
        self.play(training(True), env=gate, status=23)
        self.play(training(False), env=gate)

    def test_a_workspace_is_told_from_the_tensor_of_the_same_line(self):
        tensors = self.play(training(False)).report["tensors"]
        self.assertEqual(tensors["caches"][0]["workspace_bytes"], 8 * MIB)
        self.assertEqual(
            [(s["owner"], s["bytes"]) for s in tensors["live"]], [("PyTorch", 8 * MIB)]
        )

    def test_out_of_memory_names_the_holder(self):
        result = self.play(training(True), env={"CUDAPOOL_LIMIT": "64M"}, status=1)
        self.assertRegex(result.stderr, r"Largest tensors\n.* job.py:7")

    def test_a_million_tensors_take_no_more_host_memory(self):
        result = self.play("""
            import ctypes, resource, torch
            allocate, free = torch.cache.cache_allocate, torch.cache.cache_free
            free.argtypes = [ctypes.c_void_p]
            for _ in range(10):
                for _ in range(100000):
                    free(allocate(512))
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        """)
        first, *_, last = map(int, result.stdout.split())
        self.assertLess(last - first, 1024)
        self.assertEqual(result.report["tensors"]["caches"][0]["allocations"], 10**6)
        self.assertLess(len(json.dumps(result.report)), 100000)

    @schema.needs_jsonschema
    def test_the_schema_has_every_key(self):
        report = self.play(training(True), env={"CUDAPOOL_LIMIT": "64M"}, status=1).report
        self.assertEqual(schema.violations(report), [])

    def test_diff_merge_and_export(self):
        old, new = self.save("old.json", False), self.save("new.json", True)
        self.assertRegex(self.output("diff", old, new, status=1), r"\+100 MiB.* job.py:7")
        self.assertRegex(self.output("merge", old, new), r"100 MiB.* job.py:7")
        folded = self.output("export", new, "--sites", "tensors.peak")
        self.assertRegex(folded, rf"job.py:7.* {100 * MIB}\n")

    @unittest.skipUnless(shutil.which("go"), "Go, which has pprof, is not installed")
    def test_pprof_reads_the_profile(self):
        report = self.save("r.json", True)
        self.output("export", report, "--sites", "tensors.peak", "--format", "pprof", "-o", "p.gz")
        command = ["go", "tool", "pprof", "-top", "-lines", "-unit=MB", self.folder / "p.gz"]
        top = subprocess.run(command, capture_output=True, text=True, check=True)
        self.assertEqual(top.stderr, "")
        self.assertIn("of 112MB total", top.stdout)
        self.assertRegex(top.stdout, r" 100MB .*job.py:7\n")

    @needs_chromium
    def test_the_page_leads_with_the_line(self):
        self.output("html", self.save("r.json", True))
        browser = Browser()
        self.addCleanup(browser.close)
        browser.open(self.folder / "r.html")
        self.assertIn("kept growing", browser.texts("h1")[0])
        self.assertEqual(browser.texts("#sites td.source")[0], "job.py:7")
        self.assertEqual(browser.problems(), [])

    def test_top_shows_a_running_script(self):
        result = self.play("""
            import os, sys, torch
            from cudapool.cli.main import main
            weights = torch.Tensor(3 << 20)
            print(os.getpid())
            main(["top", "--once"])
        """)
        pid = result.stdout.split()[0]
        self.assertRegex(result.stdout, rf"{pid} +0 .* 4.00 MiB +3.00 MiB ")
        self.assertRegex(result.stdout, rf"{pid} +3.00 MiB +x 1 +tensor .*job.py:3")


class Arrays(PythonTest):
    def test_run_watches_every_thread(self):
        self.under_run(ARRAYS)
        tensors = json.loads(self.read("r.json"))["tensors"]
        self.assertEqual(by_line(tensors["peak"]), {"main": 4096, "thread": 8192})

    def test_a_second_hook_counts_nothing_twice(self):
        self.under_run("\n    import cudapool; cudapool.watch_cupy()" + ARRAYS)
        (cache,) = json.loads(self.read("r.json"))["tensors"]["caches"]
        self.assertEqual((cache["seen"], cache["allocations"]), (True, 2))

    def test_a_bare_preload_says_how_to_see_inside(self):
        self.assertIn("To see each array, start with cudapool run", self.play(ARRAYS).stderr)

    def test_jax_out_of_memory_names_the_holder(self):
        script = """
            import jax
            weights = jax.Array(16 << 20)
            kept = []
            for _ in range(COUNT):
                kept.append(jax.Array(1 << 20))
            raise KeyError
        """
        said = self.under_run(script.replace("COUNT", "99"), status=1).stderr
        self.assertIn("JAX ran out of memory with 64.0 MiB in 49 arrays", said)
        self.assertRegex(said, r"75.0%  48.0 MiB  <module>  job.py:5\n.* 16.0 MiB .* job.py:2\n")
        other_failure = self.under_run(script.replace("COUNT", "9"), status=1)
        self.assertNotIn("cudapool: JAX", other_failure.stderr)

    def test_the_programs_own_start_up_is_unchanged(self):
        self.script("print('customized')", "own/sitecustomize.py")
        script = "import sys; print(sys.path, sys.modules['sitecustomize'].__file__)"
        env = {"PYTHONPATH": self.folder / "own"}
        plain = self.play(script, env=env, preload=()).stdout
        self.assertTrue(re.match("customized\n.*/own/sitecustomize.py", plain), plain)
        # The command is Python too.
        self.assertEqual(self.under_run(script, env=env).stdout, f"customized\n{plain}")
