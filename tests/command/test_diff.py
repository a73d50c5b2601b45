"""`cudapool diff`."""

from .samples import MIB, error, frame, nameless_frame, report, site, total
from .support import CommandTest


class Diff(CommandTest):
    def diff(self, old, new, *flags, status):
        paths = self.write("old.json", old), self.write("new.json", new)
        return self.output("diff", *paths, *flags, status=status)

    def test_names_the_site_that_grew(self):
        old = report([site("upload", MIB), site("steady", 64)])
        new = report([site("upload", 3 * MIB, blocks=3), site("steady", 64)])
        text = self.diff(old, new, status=1)
        self.assertTrue(text.startswith("cudapool diff: leaks grew by 2.00 MiB\n"), text)
        label = "upload app.cu:10 < main app.cu:90"
        self.assert_row(text, "+2.00 MiB", "1.00 MiB", "3.00 MiB", "+2", "device", label)
        self.assertNotIn("steady", text)

    def test_shrinking_passes(self):
        text = self.diff(report([site("upload", MIB)]), report(), status=0)
        self.assertIn("nothing grew", text)
        self.assertIn("(gone)", text)

    def test_threshold_is_the_most_allowed(self):
        old, new = report(peak=[site("a", 100 * MIB)]), report(peak=[site("a", 110 * MIB)])
        for threshold in ("10485760", "10M", "10 MiB", "10mb", " 0.01G\r", "'10M'", "10%"):
            with self.subTest(threshold):
                self.diff(old, new, "--threshold", threshold, status=0)
        for threshold in ("10485759", "9.9%", "0"):
            with self.subTest(threshold):
                text = self.diff(old, new, "--threshold", threshold, status=1)
                self.assertIn("GPU peak grew by 10.0 MiB", text)

    def test_bad_threshold(self):
        for threshold in ("lots", "-1", "1,5G", "1e9", ""):
            result = self.cudapool("diff", "a", "b", f"--threshold={threshold}")
            self.assert_refused(result, f"--threshold cannot be '{threshold}'")

    def test_a_fixed_leak_does_not_hide_a_new_one(self):
        text = self.diff(report([site("fixed", MIB)]), report([site("fresh", 64)]), status=1)
        self.assertIn("1 leak grew", text)
        self.assertIn("fresh app.cu:10 < main app.cu:90 (new)", text)

    def test_a_leak_of_unknown_size_counts(self):
        self.diff(report(), report([site("texture", 0, size_unknown=True)]), status=1)

    def test_only(self):
        new = report([site("a", MIB)])
        self.diff(report(), new, "--only", "peak", status=0)
        self.diff(report(), new, "--only", "leaks", status=1)

    def test_a_rebuild_is_no_change(self):
        before = [
            site("load", 100, 10),
            site("load", 200, 12),
            site("step.constprop.0", 300),
            site("", 400, stack=[nameless_frame(0x100)]),
            site("", 500, stack=[frame("helper"), frame("old_caller")]),
        ]
        after = [
            site("load", 100, 12),
            site("load", 200, 14),
            site("step.isra.3", 300),
            site("", 400, stack=[nameless_frame(0x180)]),
            site("", 500, stack=[frame("helper"), frame("new_caller")]),
        ]
        self.assertNotIn("Leaks", self.diff(report(before), report(after), status=0))

    def test_growth_is_placed_among_moved_lines(self):
        old = report([site("load", 100, 10), site("load", 200, 20)])
        new = report([site("load", 100, 20), site("load", 900, 30)])
        text = self.diff(old, new, status=1)
        self.assert_row(
            text, "+700 B", "200 B", "900 B", "0 device load app.cu:30 < main app.cu:90"
        )
        self.assertNotIn("app.cu:20", text)

    def test_another_gpu_is_no_change(self):
        old = report([site("a", 64)], totals=[total(MIB)])
        new = report([site("a", 64, device=3)], totals=[total(MIB, device=3)])
        self.diff(old, new, status=0)

    def test_says_when_a_run_was_cut_short_or_had_errors(self):
        new = report(ended_by="signal", signal=6, errors=[error("double_free", count=2)])
        text = self.diff(report(), new, status=0)
        self.assertIn("The new run ended by SIGABRT", text)
        self.assertIn("Errors went from 0 to 2", text)

    def test_a_new_run_that_was_not_checked_fails(self):
        unchecked = report(complete=False, not_checked="calls passed unseen")
        self.assertIn("not checked: calls passed unseen", self.diff(report(), unchecked, status=1))
        self.assertIn("The old run was not checked", self.diff(unchecked, report(), status=0))

    def test_a_site_that_leaves_the_sum_is_no_new_leak(self):
        def rest(size):
            return site("", size, stack=[], summed_sites=9)

        old = report([site("a", 900), site("b", 100), rest(900)])
        new = report([site("a", 900), site("c", 100), rest(900)])
        self.assertIn("leaks has 9 more sites as a sum", self.diff(old, new, status=0))
        grown = report([site("a", 901), site("b", 100), rest(899)])
        self.assertIn("1 leak grew", self.diff(old, grown, status=1))

    def test_says_when_a_report_is_incomplete(self):
        text = self.diff(report(complete=False), report(), status=0)
        self.assertIn("The old run has incomplete figures: host memory ran out, or a driver", text)

    def test_top(self):
        new = report([site(f"site{n}", n) for n in range(1, 6)])
        text = self.diff(report(), new, "--top", 2, status=1)
        self.assertIn("site4", text)
        self.assertNotIn("site3", text)
        self.assertIn("and 3 more", text)
