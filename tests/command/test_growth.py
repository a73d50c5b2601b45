"""What `cudapool diff` makes of growth, and of frames that only one run has folded."""

from .samples import MIB, frame, report, site
from .support import CommandTest


class Diff(CommandTest):
    def compare(self, old, new):
        return self.output("diff", self.write("old.json", old), self.write("new.json", new))

    def test_growth_is_shown_and_does_not_fail(self):
        text = self.compare(report(), report(growth=[site("remember", 5 * MIB)]))
        self.assertIn("1 site kept growing within the new run", text.splitlines()[0])
        self.assert_row(text, "Kept growing", "0", "5.00 MiB", "+5.00 MiB")

    def test_folding_a_wrapper_changes_no_site(self):
        stack = [frame("upload", folded=True, wrapper=True), frame("main", 90)]
        text = self.compare(
            report([site("upload", MIB)]), report([site("upload", MIB, stack=stack)])
        )
        self.assertIn("nothing grew", text)
