"""Python hosts: usual results, and leaks at the line of the script."""

import os

from tests.gpu.case import PythonCase


class Torch(PythonCase):
    source = "hosts/with_torch.py"
    package = "torch"

    def test_torch_without_its_cache(self):
        run = self.compare("train_and_leak", {"PYTORCH_NO_CUDA_MEMORY_CACHING": 1})
        self.assert_leak(run, "@forgotten", 1000003)
        self.assert_on_first_screen(run.text, "@forgotten")
        self.assert_reuse(run, at_least=100)

    def test_correct_torch_is_clean(self):
        run = self.succeed("train")
        self.assert_clean(run)
        self.assertIn("PyTorch", {site["owner"] for site in run.report["kept"]})
        self.assert_explained(run)

    def check_reserved(self, kind, env):
        run = self.succeed("reserve", env)
        peak, at_exit = map(int, run.stdout.split()[:2])
        self.assertTrue(peak > at_exit > 0)
        memory = self.entry(run, "memory", kind=kind)
        self.assertEqual((memory["peak_bytes"], memory["live_bytes"]), (peak, at_exit))
        self.assert_clean(run)

    def test_torch_reserved_bytes_agree(self):
        self.check_reserved("device", {})

    def test_torch_reserved_bytes_agree_with_expandable_segments(self):
        self.check_reserved("vmm", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})

    def test_torch_shares_tensors_between_processes(self):
        # One slab holds every segment, so all but the first are exported from its interior.
        run = self.succeed("share", {"CUDAPOOL_INITIAL_SIZE": "256M"})
        self.assert_reuse(run, at_least=3)
        self.assertEqual(run.report["errors"], [])


class Cupy(PythonCase):
    source = "hosts/with_cupy.py"
    package = "cupy"

    def test_cupy_without_its_pool(self):
        run = self.compare("compute_and_leak")
        self.assert_leak(run, "@forgotten", 2000003)
        self.assert_leak_count(run, 1)
        self.assert_reuse(run, at_least=19)

    def test_cupy_with_its_pool(self):
        run = self.compare("pool_lives_to_the_end")
        self.assert_clean(run)
        self.assertIn("CuPy", [row["owner"] for row in run.report["kept"]])
        self.assert_explained(run)


class Numba(PythonCase):
    source = "hosts/with_numba.py"
    package = "numba"

    def test_numba(self):
        run = self.compare("compute_and_leak")
        self.assert_leak(run, "@forgotten", 3000017)
        self.assert_leak_count(run, 1)
        self.assert_reuse(run, at_least=10)


class Jax(PythonCase):
    source = "hosts/with_jax.py"
    package = "jax"

    def test_jax_without_its_pool(self):
        run = self.compare("compute_and_leak", {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"})
        (site,) = self.sites_at(run.report, "leaks", "@forgotten")
        self.assertEqual((site["space"], site["bytes"], site["blocks"]), ("gpu", 6 << 20, 1))
        self.assert_leak_count(run, 1)

    def test_correct_jax_is_clean(self):
        run = self.succeed("compute")
        self.assert_clean(run)
        self.assert_explained(run)


class TwoRuntimes(PythonCase):
    source = "hosts/two_runtimes.py"
    package = "ctypes"

    def test_two_runtime_versions_share_one_pool(self):
        if "TEST_CUDART_12" not in os.environ:
            self.skipTest("TEST_CUDART_12 does not name a libcudart.so.12")
        run = self.compare("allocate_and_leak")
        self.assert_leak(run, "@forgotten", 5000011)
        self.assert_leak_count(run, 1)
        self.assert_reuse(run, at_least=39)
