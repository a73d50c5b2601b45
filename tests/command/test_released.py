"""Reports that released versions wrote still open, whole."""

import json

from tests import harness

from . import schema
from .browser import Browser, needs_chromium
from .samples import MIB
from .support import CommandTest

RELEASED = harness.ROOT / "tests" / "released"
REPORT, SECOND_REPORT = (RELEASED / version / "report.json" for version in ("0.1.0", "0.2.0"))


class ReleaseTest(CommandTest):
    def open_page(self, report):
        page = Browser()
        self.addCleanup(page.close)
        self.output("html", report, "-o", "page.html")
        page.open(self.folder / "page.html")
        self.assertEqual(page.problems(), [])
        return page


class FirstRelease(ReleaseTest):
    @schema.needs_jsonschema
    def test_meets_the_schema(self):
        self.assertEqual(schema.violations(json.loads(REPORT.read_text("utf-8"))), [])

    def test_diff(self):
        self.assertIn("nothing grew", self.output("diff", REPORT, REPORT))

    def test_merge(self):
        text = self.output("merge", REPORT)
        self.assertIn("double free at main solver.c:140", text)
        self.assertRegex(text, r"6\.00 MiB .* save_checkpoint solver\.c:100 ")

    def test_folded_stacks(self):
        folded = self.output("export", REPORT, "--sites", "leaks")
        self.assertRegex(folded, rf"\A[^\n]*main[^\n]*;save_checkpoint[^\n]* {6 * MIB}\n\Z")

    def test_timeline(self):
        events = json.loads(self.output("export", REPORT, "--format", "perfetto"))["traceEvents"]
        live = [event["args"]["live"] for event in events if event["name"] == "GPU 0"]
        self.assertEqual((max(live), live[-1]), (299.25 * MIB, 6 * MIB))

    @needs_chromium
    def test_page(self):
        page = self.open_page(REPORT)
        self.assertEqual(page.texts("h1"), ["2 blocks leaked, 6.00 MiB; 1 error"])


class SecondRelease(ReleaseTest):
    @schema.needs_jsonschema
    def test_meets_the_schema(self):
        self.assertEqual(schema.violations(json.loads(SECOND_REPORT.read_text("utf-8"))), [])

    def test_diff_from_the_first(self):
        text = self.output("diff", REPORT, SECOND_REPORT, status=1)
        self.assertRegex(text, r"\+42\.0 MiB .* save_checkpoint solver\.c:100")

    def test_merge_keeps_growth_and_the_footprint(self):
        text = self.output("merge", SECOND_REPORT)
        self.assertIn("1 leaked, 48.0 MiB in all; 1 kept growing, by 48.0 MiB in all", text)
        self.assert_row(text, "GPU footprint", *["530 MiB"] * 3)

    def test_folded_stacks(self):
        folded = self.output("export", SECOND_REPORT, "--sites", "leaks")
        self.assertRegex(folded, rf"\A[^\n]*;save_checkpoint[^\n]* {48 * MIB}\n\Z")

    @needs_chromium
    def test_page(self):
        page = self.open_page(SECOND_REPORT)
        self.assertIn("16 blocks leaked, 48.0 MiB; 1 site kept growing", page.texts("h1")[0])
