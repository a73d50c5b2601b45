"""Children, threads at exit, several devices, and long runs."""

import os
import sys

from tests import harness
from tests.preload.support import (
    MIB,
    Case,
    needs_native,
    needs_plain_build,
    read_report,
    row_of,
    shown,
)


class Processes(Case):
    def test_fork_under_load(self):
        result = self.play("driver", "fork_under_load")
        self.assertEqual(result.report["errors"], [])
        self.assertLessEqual(result.report["leaked_blocks"], 3)

    def test_forked_children_do_not_report_the_parents_blocks(self):
        result = self.play(
            "driver", "forked_children_end", JSON=self.folder / "%p.json", LEAK_EXIT_CODE=9
        )
        (name,) = self.files()
        self.assertEqual(read_report(self.folder / name)["leaks"], [])
        self.assertEqual(result.stderr.count("cudapool:"), 1)

    @needs_native
    def test_exec_starts_afresh(self):
        self.assert_leaks(self.play("driver", "replace_self"), [222])

    def test_exit_while_threads_allocate(self):
        for _ in range(10):
            report = self.play("driver", "exit_under_load").report
            self.assertEqual(report["errors"], [])
            self.assertLessEqual(report["leaked_blocks"], 4)
            self.assertEqual(report["leaked_bytes"], report["memory"][0]["live_bytes"])


class Devices(Case):
    def on_three(self, steps):
        return self.steps(steps, env={"CUDASIM_DEVICES": 3}).report

    def test_each_has_its_own_figures_and_pool(self):
        report = self.on_three("device=8M free=0 device=1000 gpu=2 device=4M gpu=1 free=2")
        figures = {
            row["device"]: (row["peak_bytes"], row["live_bytes"]) for row in report["memory"]
        }
        self.assertEqual(figures, {0: (8 * MIB, 1000), 2: (4 * MIB, 0)})
        self.assertEqual(row_of(report["pools"], device=2)["hits"], 0)

    def test_reset_spares_the_others(self):
        report = self.on_three("device=1000 gpu=1 device=2000 reset=1 free=0")
        (leak,) = report["leaks"]
        self.assertEqual((leak["device"], leak["released_by_reset"]), (1, True))
        self.assertEqual(report["errors"], [])


class GreenContexts(Case):
    def marks(self, result):
        self.assertEqual(result.report["errors"], [])
        return {leak["bytes"]: leak["released_by_reset"] for leak in result.report["leaks"]}

    def test_allocations_are_left_to_the_driver(self):
        result = self.linked("green_stream")
        self.assert_clean(result)
        self.assertEqual(shown(result, "reserved"), [0])

    def test_block_freed_on_its_stream_returns_to_the_pool(self):
        result = self.linked("green_ends_with_a_free_pending")
        self.assert_clean(result)
        self.assertEqual(shown(result, "waits"), [1])
        self.assertEqual((shown(result, "queries"), shown(result, "slabs")), ([0], [0]))

    def test_reset_leaves_no_dead_event_in_use(self):
        result = self.linked("green_ends_with_a_free_pending", "reset")
        self.assert_clean(result)
        self.assertEqual((shown(result, "queries"), shown(result, "slabs")), ([0], [1]))

    def test_blocks_last_until_the_green_context_ends(self):
        result = self.linked("green_outlasts_the_primary_reference")
        self.assertEqual(shown(result, "freed"), [0, 1000, 2000])
        self.assertEqual(self.marks(result), {2000: True})

    def test_program_that_never_retains_the_primary_context(self):
        self.assertEqual(self.marks(self.linked("green_alone")), {1000: True, 2048: True})


class Soak(Case):
    @needs_plain_build
    def test_host_memory_is_flat(self):
        is_long = os.environ.get("TEST_LONG") == "1"
        calls = 100_000_000 if is_long else 200_000 if harness.EMULATOR else 3_000_000
        # An emulator grows when it meets the thread's code, which may be after the warm-up.
        result = self.play(
            "driver", "soak", calls, BACKGROUND=int(not harness.EMULATOR), timeout=3600
        )
        (warm,), (end,) = shown(result, "warm"), shown(result, "end")
        if is_long:
            print(f"{calls} calls: {warm} resident bytes once warm, then {end}", file=sys.stderr)
        self.assertEqual(result.report["memory"][0]["allocations"], calls // 2)
        self.assertLess(end - warm, MIB)
