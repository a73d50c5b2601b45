"""import cudapool, and the pytest plugin."""

import importlib.util
import re
import unittest

from tests.python.support import MIB, PythonTest


class Package(PythonTest):
    def test_without_the_library_it_says_how_to_start(self):
        for call in "stats()", "report()", "scope().__enter__()":
            with self.subTest(call=call):
                result = self.python("-c", f"import cudapool as c; c.{call}", preload=(), status=1)
                self.assertRegex(result.stderr, "CudapoolError: .*cudapool run -- python")

    def test_statistics_separate_kept_memory(self):
        result = self.play("""
            import cudapool, torch
            print(*cudapool.stats()[:3], cudapool.report().leaks)
            torch.Tensor(6 << 20)
            weights = torch.matmul(1 << 20)
            stats = cudapool.stats()
            print(*stats[:3], stats.tensor_bytes == torch.cache.cache_allocated())
            print(cudapool.report().tensors.live_bytes)
        """)
        self.assertEqual(result.stdout, f"0 0 0 ()\n{MIB} {15 * MIB} {9 * MIB} True\n{9 * MIB}\n")

    def test_scopes_nest_each_with_its_own_peak_and_growth(self):
        result = self.play("""
            import cudapool, torch
            torch.Tensor(1 << 25)
            old = torch.Tensor(512)
            with cudapool.scope("epoch") as outer:
                kept = torch.Tensor(1024)
                with cudapool.scope("step") as inner:
                    torch.matmul(4096)
                    del old
            for each in outer, inner:
                lines = [site.stack[1].line for site in each.growth_sites]
                print(each.peak_bytes, each.growth_bytes, lines, each.not_checked)
            print([site.scope for site in cudapool.report().tensors.live if site.bytes == 1024])
        """)
        self.assertEqual(result.stdout, "5120 512 [5] None\n4096 -512 [] None\n['epoch']\n")


@unittest.skipUnless(importlib.util.find_spec("pytest"), "pytest is not installed")
class Plugin(PythonTest):
    def pytest(self, text, *flags, status=1, **options):
        """The output, and the names of the tests that failed."""
        arguments = "-m", "pytest", "-p", "cudapool.pytest_plugin", "-rfE", *flags
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
        result = self.python(
            *arguments, self.script(text, "test_job.py"), status=status, env=env, **options
        )
        failed = re.findall(r"^(?:FAILED|ERROR) \S+::test_(\w+)", result.stdout, re.MULTILINE)
        return result.stdout + result.stderr, failed

    def test_the_switch_fails_leaks_and_nothing_else(self):
        output, failed = self.pytest(
            """
            import pytest, torch
            kept = []
            def test_first_with_a_workspace():
                torch.matmul(4096)
            def test_leak():
                kept.append(torch.Tensor(4096))
            def test_swap():
                kept[0] = torch.Tensor(512)
            def test_cycle():
                cycle = [torch.Tensor(512)]
                cycle.append(cycle)
            @pytest.fixture
            def model():
                yield [torch.Tensor(512)]
            def test_fixture(model):
                model.append(torch.Tensor(512))
            @pytest.mark.limit_gpu_leaks("1K")
            def test_allowed():
                kept.append(torch.Tensor(1024))
            """,
            "--cudapool-leaks",
        )
        self.assertEqual(failed, ["leak", "swap"])
        self.assertRegex(output, r"left 4.00 KiB live\n.*1 tensor +test_leak test_job.py:6")

    def test_markers(self):
        output, failed = self.pytest("""
            import pytest, torch
            @pytest.mark.limit_gpu_memory("1 MiB")
            def test_at_the_limit():
                torch.matmul(1 << 20)
            @pytest.mark.limit_gpu_memory("1M")
            def test_over():
                torch.Tensor(2 << 20)
            @pytest.mark.limit_gpu_leaks
            def test_leak():
                torch.kept = torch.Tensor(512)
            def test_unmarked():
                torch.other = torch.Tensor(512)
            @pytest.mark.limit_gpu_memory("lots")
            def test_typo():
                pass
        """)
        self.assertEqual(failed, ["over", "leak", "typo"])
        self.assertRegex(output, r"held 2.00 MiB at its peak, over .*\n.*test_job.py:7")
        self.assertIn("limit_gpu_memory takes one size", output)

    def test_a_cache_that_is_not_seen_does_not_pass(self):
        text = "import cupy\ndef test_array():\n    cupy.ndarray(512)"
        self.assertIn(
            "not checked, as what is inside CuPy", self.pytest(text, "--cudapool-leaks")[0]
        )

    def test_without_the_library(self):
        text = "import pytest\n@pytest.mark.limit_gpu_leaks\ndef test_any():\n    pass"
        self.assertIn("GPU memory is not checked", self.pytest(text, status=0, preload=())[0])
        output, _ = self.pytest(text, "--cudapool-leaks", status=4, preload=())
        self.assertIn("cudapool run -- python", output)
