"""NVIDIA's tools work on a preloaded program."""

import os
import shutil

from tests.gpu.case import GpuCase

TOOLKIT = os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"


# By default ncu would lock the clocks, which other work on the GPU would feel.
NCU_OPTIONS = ["--clock-control", "none", "--metrics", "sm__inst_executed.sum"]


class ToolCase(GpuCase):
    source = "programs/mistakes.cu"
    slow = True

    def check(self, tool, options, scenario, expected, variant=""):
        """The tool's output must hold `expected`, provided that it does without the library."""
        path = shutil.which(tool) or shutil.which(tool, path=TOOLKIT)
        if not path:
            self.skipTest(f"{tool} is not installed")
        command = [path, *options, *self.command(scenario, variant)]
        run = self.execute(command)
        if expected not in run.stdout:
            plain = self.execute(command, preload=())
            if expected not in plain.stdout:
                said = " ".join((plain.stdout + plain.stderr).split())[:300]
                self.skipTest(f"{tool} fails without the library too: {said}")
            self.fail(f"{tool} says {expected!r} only without the library")
        self.assert_reported(run)
        self.assert_reuse(run, at_least=1)
        return run


class ComputeSanitizer(ToolCase):
    def test_sanitizer_finds_overrun_inside_slab(self):
        self.check("compute-sanitizer", [], "overrun", "Invalid __global__ write of size 4")

    def test_sanitizer_passes_correct_program(self):
        run = self.check("compute-sanitizer", [], "correct", "ERROR SUMMARY: 0 errors")
        self.assert_finished(run, "correct")
        self.assert_clean(run)


class NsightCompute(ToolCase):
    alone = True  # it needs the GPU's counters to itself

    def test_nsight_compute(self):
        run = self.check("ncu", NCU_OPTIONS, "correct", "Metric Value")
        self.assert_finished(run, "correct")
        self.assertEqual(run.stdout.count("Metric Value"), 3, "kernels profiled")
        self.assert_clean(run)

    def test_nsight_compute_with_shared_runtime(self):
        self.source = "programs/thrust_sort.cu"
        options = [*NCU_OPTIONS, "--launch-count", "1"]
        self.assert_clean(self.check("ncu", options, "correct", "Metric Value", "_shared"))

    def test_nsight_compute_with_linked_driver(self):
        self.source = "programs/driver_api.cpp"
        run = self.check("ncu", NCU_OPTIONS, "leak", "Connected to process")
        self.assert_leak(run, "@forgotten", 70001)
