"""Python's lines, in this interpreter and in each that TEST_PYTHONS names."""

import json
import os
import subprocess
import sys

from tests import harness
from tests.python.support import HERE, STAND_INS, PythonTest, by_line, own_frames

PYTHONS = [sys.executable, *os.environ.get("TEST_PYTHONS", "").split()]


class Frames(PythonTest):
    def test_stacks_are_those_that_python_gives(self):
        for python in PYTHONS:
            with self.subTest(python=python):
                result = self.python(HERE / "every_frame.py", python=python)
                ours = {
                    str(site["bytes"]): [
                        [frame["function"], frame["file"], frame["line"]]
                        for frame in site["stack"][1:]
                    ]
                    for site in result.report["tensors"]["live"]
                }
                self.assertEqual(ours, json.loads(result.stdout))
                self.assertEqual(len(ours), 20)

    def test_threads_that_allocate_while_others_compile_and_end(self):
        script = self.script("""
            import threading, torch
            def work():
                for step in range(300):
                    exec(compile("torch.Tensor(512)", f"step{step}.py", "exec"))
                kept.append(torch.Tensor(1024))  # kept
            kept = []
            threads = [threading.Thread(target=work) for _ in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
            import os; os._exit(0)
        """)
        for python in PYTHONS:
            with self.subTest(python=python):
                tensors = self.python(script, python=python).report["tensors"]
                self.assertEqual(by_line(tensors["live"]), {"kept": 4096})

    def test_new_code_at_a_reused_address_has_its_own_name(self):
        script = self.script("""
            import torch
            kept = []
            for cell in range(1, 41):
                exec(compile("kept.append(torch.Tensor(512 * cell))", f"<cell-{cell}>", "exec"))
            import os; os._exit(0)
        """)
        for python in PYTHONS:
            with self.subTest(python=python):
                live = self.python(script, python=python).report["tensors"]["live"]
                files = {site["bytes"] // 512: own_frames(site)[0]["file"] for site in live}
                self.assertEqual(files, {cell: f"<cell-{cell}>" for cell in range(1, 41)})

    def test_a_stripped_extension_leads_to_the_scripts_line(self):
        plugin = harness.BUILD / "tests/preload/plugins/linked.so"
        subprocess.run(["strip", "-o", self.folder / "stripped.so", plugin], check=True)
        result = self.play("""
            import ctypes
            ctypes.CDLL("./stripped.so").plugin_allocate_nameless(ctypes.c_size_t(4096))
        """)
        self.assertRegex(
            result.stderr, r"100.0% .* stripped.so\+0x\w+( < 0x[1-9a-f]\w*)+ < job.py:2\n"
        )

    def test_an_unknown_version_gets_a_notice(self):
        result = harness.run_reported(
            [harness.BUILD / "tests/preload/hosts/tensors", "sizes", STAND_INS["TEST_TORCH"], 512],
            preload=(harness.LIBRARY, harness.BUILD / "tests/python/future_python.so"),
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, "no Python lines: Python 3.90.1 ")

    def test_a_backward_pass_leads_to_its_call(self):
        result = self.play("""
            import torch
            first = torch.backward(4096)  # first
            second = torch.backward(8192)  # second
        """)
        peak = by_line(result.report["tensors"]["peak"])
        self.assertEqual(peak, {"first": 4096, "second": 8192 + 512})

    def test_compiled_code_leads_to_its_call(self):
        result = self.play("""
            import torch
            generated = compile("torch.Tensor(4096)", "/cache/ab/c" + "x2" * 25 + "y.py", "eval")
            output = eval(generated)  # call
        """)
        self.assertEqual(by_line(result.report["tensors"]["peak"]), {"call": 4096})

    def test_an_installed_service_shows_its_own_line(self):
        launcher = self.script("import served\nserved.main()", "bin/served")
        for arguments in [launcher], ["-m", "served"]:
            with self.subTest(arguments=arguments):
                (site,) = self.python(*arguments).report["tensors"]["peak"]
                self.assertEqual(own_frames(site)[0]["function"], "main")
