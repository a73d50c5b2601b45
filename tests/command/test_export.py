"""`cudapool export`."""

import json

from .samples import MIB, full_report, point, report, site, total
from .support import CommandTest


class Folded(CommandTest):
    def test_peak_is_the_default(self):
        self.assertEqual(
            self.output("export", self.write("r.json", full_report())).splitlines(),
            [
                f"GPU 0;[solve];[setup];main (app.cu:90);assemble (app.cu:140) {75 * MIB}",
                f"GPU 0;main (app.cu:92);order (app.cu:57);thrust::sort (app.cu:10) {25 * MIB}",
                f"Pinned;main (app.cu:90);stage (app.cu:10) {4 * MIB}",
            ],
        )

    def test_frames_without_names_show_module_and_offset(self):
        text = self.output("export", self.write("r.json", full_report()), "--sites", "churn")
        self.assertEqual(text, f"GPU 0;app+0x2a0 {900 * MIB}\n")

    def test_reports_add_up(self):
        paths = [self.write(f"{n}.json", report([site("", n, stack=[])])) for n in (1, 2)]
        self.assertEqual(self.output("export", *paths, "--sites", "leaks"), "GPU 0;(no stack) 3\n")

    def test_a_name_cannot_add_a_frame_or_a_line(self):
        text = self.output("export", self.write("r.json", report(peak=[site("a;b\nc", 5)])))
        self.assertEqual(text, "GPU 0;main (app.cu:90);a\\x3bb\\x0ac (app.cu:10) 5\n")


class Perfetto(CommandTest):
    def events(self, *documents):
        paths = [self.write(f"{n}.json", document) for n, document in enumerate(documents)]
        return json.loads(self.output("export", *paths, "--format", "perfetto"))["traceEvents"]

    def test_counters_and_markers(self):
        events = {event["name"]: event for event in self.events(full_report())}
        last = {"live": 3 * MIB, "reserved": 128 * MIB, "limit": 200 * MIB}
        self.assertEqual(events["GPU 0"]["args"], last)
        peak = events["GPU 0 peak: 100 MiB"]
        self.assertEqual(peak["ts"], 401_000)
        self.assertEqual(peak["args"]["site 01"], "75.0 MiB assemble app.cu:140 < main app.cu:90")
        self.assertEqual(events["Leaked: 3.00 MiB"]["ts"], 1_000_000)

    def test_a_spike_before_a_quiet_spell_stays_a_spike(self):
        timeline = [point(0, 5, 5, 0), point(6, 90, 5, 0), point(8000, 7, 7, 0)]
        events = self.events(report(totals=[total(90, timeline=timeline)], duration_ms=9000))
        self.assertEqual(
            [
                (event["ts"] // 1000, event["args"]["live"])
                for event in events
                if event["ph"] == "C"
            ],
            [(0, 5), (6, 90), (8, 5), (8000, 7), (9000, 7)],
        )

    def test_ranks_that_share_a_pid_stay_apart(self):
        events = self.events(report(rank=0), report(rank=1, host="node1"))
        self.assertEqual(
            {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"},
            {1: "./app (rank 0, pid 4121, node0)", 2: "./app (rank 1, pid 4121, node1)"},
        )

    def test_sites_flag_is_refused(self):
        result = self.cudapool("export", "r.json", "--format", "perfetto", "--sites", "leaks")
        self.assert_refused(result, "--sites applies only to --format folded")
