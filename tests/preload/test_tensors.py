"""The two hooks of PyTorch's cache. tests/python has what needs an interpreter."""

from tests import harness
from tests.preload.support import MIB, Case, row_of, shown, sizes

TORCH = harness.SIMULATOR / "torch/libc10_cuda.so"


class Tensors(Case):
    def torch(self, scenario, *arguments, **options):
        return self.play("hosts/tensors", scenario, TORCH, *arguments, **options)

    def test_threads_agree_with_the_cache_and_its_profiler_hears_all(self):
        result = self.torch("threads", LEAK_EXIT_CODE=23)
        tensors = result.report["tensors"]
        self.assertEqual(shown(result, "allocated"), [tensors["live_bytes"]])
        self.assertEqual(shown(result, "events"), [4 * 1001])
        cache = row_of(tensors["caches"], framework="PyTorch", seen=True)
        self.assertEqual((cache["allocations"], cache["live_blocks"]), (4 * 501, 4))
        site = row_of(tensors["live"], kind="tensor", bytes=4096)
        own = next(frame for frame in site["stack"] if not frame["folded"])
        self.assert_at(own, "hosts/tensors.c", "one stays")
        self.assert_clean(result)

    def test_a_plugin_may_be_unloaded(self):
        self.assertEqual(shown(self.torch("reloaded"), "events"), [2, 2, 2])

    def test_switched_off_the_profiler_still_hears(self):
        for options in {"TENSORS": 0}, {"MODE": "off"}:
            with self.subTest(**options):
                result = self.torch("threads", **options)
                self.assertEqual(shown(result, "events"), [4 * 1001])
                self.assertNotIn("Tensors at their peak", result.stderr)

    def test_the_peak_is_that_of_the_tensors_and_the_rest_is_spare(self):
        result = self.torch("sizes", "-7M", "1M")
        self.assertEqual(sizes(result.report["tensors"]["peak"]), [7 * MIB])
        self.assertRegex(result.stderr, r"tensors +7.00 MiB +1.00 MiB +2 +in PyTorch's cache")
        self.assertRegex(result.stderr, r"spare +3.00 MiB +9.00 MiB")

    def test_a_failure_that_emptying_the_cache_cures_is_no_alarm(self):
        result = self.torch("sizes", "-40M", "50M", LIMIT="64M")
        self.assertEqual(shown(result, "served"), [1, 1])
        self.assertNotIn("out of memory", result.stderr)
        self.assert_clean(result)

    def test_a_final_failure_is_explained_once_by_tensors(self):
        result = self.torch("sizes", "39M", "50M", LIMIT="64M")
        self.assertEqual(shown(result, "served"), [1, 0])
        self.assertIn("holds 40.0 MiB: 39.0 MiB in 1 tensor, and 1.00 MiB free", result.stderr)
        self.assertEqual(result.stderr.count("Largest tensors"), 1)
        row_of(result.report["errors"], cause="limit", count=1, bytes=50 * MIB)

    def test_the_frameworks_own_cap(self):
        row_of(self.torch("capped").report["errors"], cause="framework", bytes=4 * MIB)

    def test_rows_are_called_segments_if_a_tensor_was_missed(self):
        for missed in "one", "all":
            with self.subTest(missed=missed):
                result = self.torch("one_unreported", missed)
                row_of(result.report["tensors"]["caches"], seen=False, reserved_bytes=4 * MIB)
                self.assertEqual(result.report["tensors"]["live"], [])
                self.assertIn("PYTORCH_NO_CUDA_MEMORY_CACHING=1", result.stderr)
