"""Traces that released versions wrote still open, whole."""

from tests import harness

from .support import MIB, ReplayTest

TRACE = harness.ROOT / "tests" / "released" / "0.1.0" / "trace.csv"


class FirstRelease(ReplayTest):
    def test_every_row_is_played(self):
        found = self.figures_of(TRACE.read_bytes())
        self.assertEqual(found["Hit rate"][1], 48)
        self.assertEqual((found["Peak requested"], found["Never freed"]), (299.25 * MIB, 6 * MIB))
