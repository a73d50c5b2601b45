"""cudapool.h, linked with -lcudapool and not preloaded. Most checks are in the scenarios."""

import json
import signal

from tests.preload.support import Case, needs_plain_build, read_report, row_of, shown, sizes

INVALID_VALUE = 1
MODES = "pool", "track", "off"


class Books(Case):
    def test_c99_program_with_no_cuda_of_its_own(self):
        result = self.play("c99", preload=())
        self.assertEqual((shown(result, "status"), shown(result, "live")), ([0], [1000]))
        self.assert_clean(result)

    def test_program_built_against_the_header_of_0_1_0(self):
        result = self.play("release_0_1_0", "every_call", preload=())
        (leak,) = json.loads(result.stdout)["leaks"]
        self.assertEqual((leak["bytes"], leak["scope"]), (1000, "old"))

    def test_no_driver_that_works(self):
        result = self.play("c99", preload=(), env={"CUDASIM_DEVICES": 0})
        self.assertNotEqual(shown(result, "status"), [0])
        self.assertEqual(shown(result, "live"), [0])

    def test_linked_and_preloaded_is_one_library(self):
        result = self.play("api", "steps", "device=1000")
        self.assert_leaks(result, [1000])
        self.assertEqual(result.stderr.count("cudapool:"), 1)

    @needs_plain_build
    def test_exit_from_a_handler_that_interrupts_the_library(self):
        scenario = "exit_from_a_handler_that_interrupts_the_library"
        self.assert_leaks(self.linked(scenario, status=signal.SIGSEGV), [77])

    def test_statistics(self):
        self.linked("statistics", env={"CUDASIM_DEVICES": 2})

    def test_statistics_are_consistent_under_load(self):
        self.linked("statistics_under_load")

    def test_bad_arguments(self):
        statuses = shown(self.linked("bad_arguments"), "status")
        self.assertEqual(statuses, [INVALID_VALUE] * 14)

    def test_reset_peak(self):
        report = self.linked("reset_peak").report
        self.assertEqual(report["memory"][0]["peak_bytes"], 3000)
        self.assertEqual(sizes(report["peak"]), [1000, 2000])

    def test_trim(self):
        self.assert_leaks(self.linked("trim"), [1000])

    def test_write_report(self):
        json, text = self.folder / "now.json", self.folder / "now.txt"
        self.assert_clean(self.linked("write_report", json, text))
        report = read_report(json)
        self.assertEqual((report["ended_by"], report["leaked_bytes"]), ("request", 1000))
        self.assertIn("write_report", text.read_text())

    def test_lookup(self):
        for mode in "pool", "track":
            with self.subTest(mode):
                self.linked("lookup", MODE=mode)

    def test_scopes_nest_and_belong_to_a_thread(self):
        for depth in 32, 0:
            with self.subTest(depth=depth):
                totals = {}
                for leak in self.linked("scopes", "inner", STACK_DEPTH=depth).report["leaks"]:
                    totals[leak["scope"]] = totals.get(leak["scope"], 0) + leak["bytes"]
                self.assertEqual(totals, {"outer": 1 + 8, "outer/inner": 2, None: 4 + 16})

    def test_arenas_keep_their_highest_mark(self):
        result = self.linked("arenas")
        marks = [(row["capacity_bytes"], row["peak_bytes"]) for row in result.report["arenas"]]
        self.assertCountEqual(marks, [(4096, 300), (8192, 200)])
        self.assertIn("nodes", result.stderr)

    def test_forked_child_is_refused(self):
        self.linked("api_after_fork")


class Observers(Case):
    def observe(self, scenario):
        for options in {}, {"MODE": "track"}, {"FREE": "ordered"}:
            with self.subTest(**options):
                self.assert_leaks(self.linked(scenario, **options), [])

    def test_each_kind_once_and_while_valid(self):
        self.observe("observe_each_kind")

    def test_may_call_cuda(self):
        self.observe("observer_calls_cuda")

    def test_sixteen_that_remove_themselves(self):
        self.observe("sixteen_observers")

    def test_free_is_announced_before_another_thread_gets_the_address(self):
        self.observe("observe_threads")

    def test_removal_waits_for_callers(self):
        self.linked("removal_waits_for_callers")


class StreamOrdered(Case):
    def in_every_mode(self, scenario):
        for mode in MODES:
            with self.subTest(mode):
                result = self.linked(scenario, MODE=mode)
                if mode != "off":
                    self.assert_clean(result)

    def test_same_stream_needs_no_driver_call(self):
        result = self.linked("same_stream")
        self.assert_clean(result)
        self.assertEqual(row_of(result.report["memory"], kind="async")["allocations"], 101)

    def test_other_stream_is_ordered_by_an_event(self):
        for first in "open", "destroyed", "legacy", "per_thread", "thread_ended":
            with self.subTest(first):
                self.assert_clean(self.linked("other_stream", first, LIMIT="64M"))

    def test_plain_allocation_avoids_a_block_with_work_pending(self):
        self.assert_clean(self.linked("plain_allocation_avoids_pending_block"))

    def test_short_lived_streams_share_memory_and_events(self):
        self.assert_clean(self.linked("short_lived_streams"))

    def test_each_stream_reserves_little_more_than_it_uses(self):
        self.assertEqual(self.linked("streams_with_one_block_each").returncode, 0)

    def test_capture(self):
        for mode in "pool", "track":
            with self.subTest(mode):
                self.assert_clean(self.linked("capture", mode, MODE=mode))

    def test_device_reset(self):
        self.in_every_mode("streams_after_reset")

    def test_mistakes(self):
        for mode in "pool", "track":
            with self.subTest(mode):
                result = self.linked("stream_mistakes", LIMIT="64M", MODE=mode)
                self.assert_leaks(result, [])
                self.assertEqual(row_of(result.report["errors"], type="double_free")["count"], 1)

    def test_many_threads_never_see_a_wrong_word(self):
        self.in_every_mode("many_streams")

    def test_many_threads_that_must_borrow_from_each_other(self):
        self.assert_clean(self.linked("many_streams", MAX_IDLE="16M"))


class Alignment(Case):
    """Each way of serving a block is a mode and the kind of its stream."""

    POOLED = (("pool", "plain"),)
    COUNTED = (("track", "plain"), ("pool", "green"))
    OFF = (("off", "plain"),)

    def check(self, scenario, ways, leaks=(), errors=()):
        for mode, stream in ways:
            with self.subTest(mode=mode, stream=stream):
                result = self.linked(scenario, stream, MODE=mode)
                if mode != "off":
                    self.assert_leaks(result, leaks)
                    self.assertCountEqual([row["type"] for row in result.report["errors"]], errors)

    def test_every_power_of_two(self):
        self.check("alignments", self.POOLED + self.COUNTED + self.OFF)

    def test_cudas_own_frees_accept_the_block(self):
        self.check("aligned_block_and_cudas_frees", self.POOLED + self.COUNTED)

    def test_failed_free_can_be_made_again(self):
        self.check("aligned_free_is_retried", self.COUNTED + self.OFF)

    def test_double_free_spares_the_next_block(self):
        scenario = "aligned_block_is_freed_twice"
        self.check(scenario, self.POOLED + self.COUNTED + self.OFF, errors=["double_free"])

    def test_report_lookup_and_observers_see_what_was_asked_for(self):
        self.check("aligned_block_is_leaked", self.POOLED + self.COUNTED, leaks=[700])

    def test_padding_counts_against_the_limit_until_it_is_freed(self):
        result = self.linked("padding_fills_the_limit", MODE="track", LIMIT="8M")
        self.assertEqual(shown(result, "fitted"), [8, 8])

    def test_capture(self):
        self.check("aligned_blocks_in_a_capture", self.POOLED + self.COUNTED)

    def test_graphs_block_is_freed_after_each_launch(self):
        self.assertEqual(self.linked("graph_block_is_freed_after_each_launch").returncode, 0)

    def test_later_block_at_the_address_of_a_graphs(self):
        self.check("graph_block_has_a_successor", self.POOLED + self.COUNTED + self.OFF)
