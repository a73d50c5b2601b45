"""Traces that released versions wrote still open, whole."""

from tests import harness

from .support import MIB, ReplayTest

RELEASED = harness.ROOT / "tests" / "released"
# Allocations, and MiB at the peak and never freed.
FIGURES = {"0.1.0": (48, 299.25, 6), "0.2.0": (374, 437, 48)}


class Released(ReplayTest):
    def test_every_row_is_played(self):
        for version, (allocations, peak, left) in FIGURES.items():
            with self.subTest(version):
                found = self.figures_of((RELEASED / version / "trace.csv").read_bytes())
                self.assertEqual(found["Hit rate"][1], allocations)
                self.assertEqual(found["Peak requested"], peak * MIB)
                self.assertEqual(found["Never freed"], left * MIB)
