"""Tensors inside PyTorch's cache: its own figures, and the line that keeps them."""

from tests.gpu.case import MiB, PythonCase, user_place


class Tensors(PythonCase):
    source = "hosts/with_tensors.py"
    package = "torch"

    def train(self, scenario, env=None):
        run = self.compare(scenario, env)
        self.assert_clean(run)
        (cache,) = run.report["tensors"]["caches"]
        self.assertTrue(cache["seen"], "the tensors were not seen")
        self.assertEqual(cache["peak_bytes"], int(run.stdout.split()[0]))
        return run

    def check_growth(self, scenario, env=None):
        run = self.train(scenario, env)
        tensors, kept = run.report["tensors"], self.place("@kept")
        self.assertEqual({user_place(site["stack"]) for site in tensors["growth"]}, {kept})
        live = self.sites_at(tensors, "live", "@kept")
        self.assertEqual(sum(site["bytes"] for site in live), 100 * MiB)
        self.assert_on_first_screen(run.text, "@kept")

    def test_a_steady_loop_does_not_grow(self):
        self.assertEqual(self.train("steady").report["tensors"]["growth"], [])

    def test_growth_has_its_line(self):
        self.check_growth("growing")

    def test_growth_with_expandable_segments(self):
        self.check_growth("growing", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})

    def test_growth_in_a_compiled_model(self):
        self.check_growth("growing_compiled")
