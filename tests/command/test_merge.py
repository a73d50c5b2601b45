"""`cudapool merge`. test_end_to_end.py tries it under mpirun."""

from .samples import MIB, error, report, site
from .support import CommandTest


class Merge(CommandTest):
    def rank(self, rank, leaks=(), peak=MIB, **changes):
        document = report(leaks, [site("assemble", peak)], rank=rank, **changes)
        return self.write(f"job/{rank}.json", document)

    def test_a_thousand_ranks(self):
        for rank in range(1000):
            leaks = [site("halo", MIB * (9 if rank == 617 else 1), device=rank % 8)]
            self.rank(rank, leaks, peak=(rank + 1) * MIB, host=f"node{rank // 8}")
        text = self.output("merge", "job")
        self.assertIn("1,000 reports from 125 hosts: 1,000 leaked, 1008 MiB in all", text)
        self.assertIn("Worst: rank 617 leaked 9.00 MiB in 1 block (job/617.json)", text)
        self.assert_row(text, "GPU peak", "1.00 MiB", "500 MiB", "1000 MiB", "rank 999")
        self.assert_row(
            text, "1008 MiB all 9.00 MiB rank 617 device halo app.cu:10 < main app.cu:90"
        )
        self.assertLess(len(text.splitlines()), 40)

    def test_a_rank_that_kept_growing(self):
        self.rank(0, peak=9 * MIB)
        self.rank(1, growth=[site("remember", 5 * MIB)])
        text = self.output("merge", "job")
        self.assertIn("1 kept growing, by 5.00 MiB in all\n  Worst: rank 1 kept growing", text)
        self.assertIn("remember app.cu:10", text)

    def test_a_rank_that_was_not_checked(self):
        self.rank(0, peak=9 * MIB)
        self.rank(1, complete=False, not_checked="calls passed unseen")
        text = self.output("merge", "job")
        self.assertIn("1 host: 1 not checked\n  Worst: rank 1 was not checked", text)
        self.assert_row(text, "rank 1", "was not checked: calls passed unseen")

    def test_worst_is_out_of_memory_then_leaks_then_errors_then_peak(self):
        self.rank(0)
        self.rank(1, peak=9 * MIB)
        self.assertIn("Worst: rank 1 has the highest peak", self.output("merge", "job"))
        self.rank(2, errors=[error("double_free")])
        self.assertIn("Worst: rank 2 had 1 error", self.output("merge", "job"))
        self.rank(3, [site("halo", 64)])
        self.assertIn("Worst: rank 3 leaked 64 B", self.output("merge", "job"))
        self.rank(4, errors=[error("out_of_memory")])
        text = self.output("merge", "job")
        self.assertIn("Worst: rank 4 ran out of memory", text)
        self.assert_row(text, "rank 2", "double free at release app.cu:70 < main app.cu:91")

    def test_names_missing_and_repeated_ranks(self):
        for rank in (1, 2, 6):
            self.rank(rank)
        self.write("job/again.json", report(rank=2))
        text = self.output("merge", "job")
        self.assertIn("No report from rank 0,3-5\n", text)
        self.assertIn("Several reports from rank 2\n", text)

    def test_a_damaged_report_does_not_hide_the_others(self):
        self.rank(0, [site("halo", 64)])
        self.write("job/1.json", b'{"schema": 1, "mem')
        result = self.cudapool("merge", "job")
        self.assert_refused(result, "job/1.json: cut short")
        self.assertIn("Worst: rank 0 leaked", result.stdout)

    def test_a_file_named_twice_counts_once(self):
        path = self.rank(0)
        self.assertIn(": 1 report from", self.output("merge", path, f"./{path}", "job"))

    def test_processes_without_ranks(self):
        self.write("a.json", report(pid=7))
        self.write("b.json", report([site("halo", 64)], pid=8))
        self.assertIn("Worst: pid 8 leaked", self.output("merge", "a.json", "b.json"))

    def test_empty_folder(self):
        self.assert_refused(self.cudapool("merge", "."), "no .json files")
