"""The manual's CUDA examples print what the manual says, and leak nothing."""

from tests import harness
from tests.docs.examples import EXAMPLES
from tests.gpu.case import GpuCase


class Examples(GpuCase):
    def check(self, name):
        run = self.execute([harness.BUILD / "docs" / name], preload=())
        self.assertEqual((run.status, run.stdout), (0, EXAMPLES[f"{name}.cu"].output))
        self.assert_clean(run)

    def test_thrust_example(self):
        self.check("sort")

    def test_arena_example(self):
        self.check("nodes")
