"""CUDAPOOL_FREE=thread and deferred, what frees cost, and the driver's own pool."""

from tests.preload.support import MIB, Case, row_of, shown

FOR_EVER, BRIEFLY = 100_000, 100  # milliseconds; a free that waited for the first would time out


class ModeCase(Case):
    def scenario(self, *arguments, **options):
        return self.play("hosts/free_modes", *arguments, timeout=60, **options)


class Waiting(ModeCase):
    def assert_waits(self, expected, mode, whose, *rest, **options):
        with self.subTest(mode, whose=whose, case=rest):
            length = BRIEFLY if expected else FOR_EVER
            result = self.scenario("free_in_use", whose, length, *rest, FREE=mode, **options)
            self.assertEqual(shown(result, "waited"), [expected])
            self.assert_clean(result)

    def test_whose_work_each_mode_waits_for(self):
        for kind in "device", "pinned":
            for mode, own, other in ("wait", 1, 1), ("thread", 1, 0), ("deferred", 0, 0):
                self.assert_waits(own, mode, "own", kind)
                self.assert_waits(other, mode, "other", kind)

    def test_own_work_on_a_destroyed_stream(self):
        self.assert_waits(1, "thread", "own", "destroyed")

    def test_cases_that_always_wait(self):
        for case in "exported", "captured", "green":
            self.assert_waits(1, "deferred", "other", case)
        self.assert_waits(1, "deferred", "other", "device", MAX_IDLE=0)

    def test_a_fault_is_returned(self):
        for mode in "thread", "deferred":
            self.scenario("after_fault", FREE=mode)


class Bounds(ModeCase):
    def test_resting_memory_is_bounded_counts_as_free_and_is_trimmed(self):
        old = {"env": {"CUDASIM_DRIVER_VERSION": 12040}}
        for options, most in (
            ({"MAX_IDLE": "32M"}, 40),
            ({"LIMIT": "24M"}, 24),
            (old, 66),
            ({}, 500),
        ):
            with self.subTest(options):
                result = self.scenario("far_ahead", FREE="deferred", **options)
                self.assertLessEqual(shown(result, "peak")[0], most * MIB)
                self.assertEqual(shown(result, "reserved"), [2 * MIB])
                self.assertEqual(result.report["errors"], [])

    def test_a_thousand_streams_share_slabs(self):
        result = self.scenario("many_streams")
        self.assert_clean(result)
        self.assertLessEqual(row_of(result.report["pools"])["peak_reserved_bytes"], 70 * MIB)


class Cost(ModeCase):
    def test_report_names_the_line_and_the_mode_to_try(self):
        for whose, mode, share in ("other", "thread", 1), ("own", "deferred", 0):
            with self.subTest(whose):
                result = self.scenario("many_waits", whose)
                (row,) = result.report["waits"]
                self.assert_at(row["stack"][0], "hosts/free_modes.c", "@waits")
                self.assertEqual(row["blocks"], 25)
                self.assertEqual(round(row["others_wait_us"] / row["wait_us"]), share)
                self.assertIn(f"ry CUDAPOOL_FREE={mode}", result.stderr)

    def test_silent_when_nothing_waits(self):
        self.assertNotIn("waited", self.scenario("many_waits", "other", FREE="thread").stderr)


class DriverPool(ModeCase):
    def figures(self, *arguments, **options):
        result = self.scenario("driver_pool", *arguments, **options)
        return [shown(result, name)[0] for name in ("kept", "threshold", "reserved", "trimmed")]

    def test_kept_warm_and_the_getters_do_not_show_it(self):
        self.assertEqual(self.figures(), [64 * MIB, 0, 0, 0])

    def test_caps(self):
        self.assertEqual(self.figures(MAX_IDLE="32M")[0], 32 * MIB)
        for options in {"MAX_IDLE": 0}, {"LIMIT": "1G"}, {"MODE": "track"}:
            self.assertEqual(self.figures(**options), [0] * 4)

    def test_the_programs_own_threshold_wins(self):
        self.assertEqual(self.figures("0"), [0] * 4)
        self.assertEqual(self.figures("16M"), [16 * MIB] * 4)
