"""Each driver call and each host allocation fails in turn.

The program checks that its live blocks never overlap, and says how many bytes it holds."""

from tests import harness
from tests.preload.support import BUILT, SANITIZED, Case, needs_plain_build, shown

# Starting a process costs many times more under an emulator or a sanitizer.
STRIDE = 7 if harness.EMULATOR or SANITIZED else 1
FAILING_MALLOC = (BUILT / "failing_malloc.so",)
ALLOCATIONS_AT_EXIT = 10


class Faults(Case):
    def survive(self, env, **options):
        return self.play("api", "survive_faults", env=env, **{"preload": (), **options})

    def assert_true_report(self, result):
        """Right to the byte, unless it says otherwise."""
        if result.report["complete"]:
            self.assertEqual([result.report["leaked_bytes"]], shown(result, "live"))
        else:
            self.assertIn("not checked: the report is incomplete", result.stderr)
            self.assertNotIn("no leaks", result.stderr)

    def fail_each_driver_call(self, code, **options):
        # Without stacks, no run spends time on symbols.
        options["STACK_DEPTH"] = 0
        healthy = self.survive({}, **options)
        self.assertEqual((shown(healthy, "failures"), healthy.report["complete"]), ([0], True))
        for number in range(1, shown(healthy, "driver_calls")[0] + 1, STRIDE):
            with self.subTest(call=number):
                env = {"CUDASIM_FAIL_CALL": number, "CUDASIM_FAIL_CODE": code}
                result = self.survive(env, **options)
                if shown(result, "started"):
                    self.assertLessEqual(shown(result, "failures")[0], 1)
                    self.assert_true_report(result)

    def test_unknown_error_from_each_driver_call(self):
        self.fail_each_driver_call(999)

    def test_out_of_memory_from_each_driver_call(self):
        self.fail_each_driver_call(2)

    def test_each_driver_call_with_ordered_frees_under_a_limit(self):
        self.fail_each_driver_call(999, FREE="ordered", LIMIT="1G", MAX_IDLE="16M")

    def test_each_driver_call_with_no_pool(self):
        self.fail_each_driver_call(999, MODE="track")

    def fail_each_host_allocation(self, last_for, **options):
        healthy = self.survive({}, preload=FAILING_MALLOC, **options)
        incomplete = 0
        end = shown(healthy, "host_allocations")[0] + ALLOCATIONS_AT_EXIT
        for first in range(1, end, STRIDE):
            with self.subTest(allocation=first):
                env = {"FAIL_FIRST": first, "FAIL_LAST": last_for(first)}
                result = self.survive(env, preload=FAILING_MALLOC, **options)
                self.assert_true_report(result)
                incomplete += not result.report["complete"]
        self.assertGreater(incomplete, 0)

    @needs_plain_build
    def test_each_host_allocation(self):
        self.fail_each_host_allocation(lambda first: first)

    @needs_plain_build
    def test_each_host_allocation_with_no_pool(self):
        self.fail_each_host_allocation(lambda first: first, MODE="track")

    @needs_plain_build
    def test_host_memory_that_never_comes_back(self):
        self.fail_each_host_allocation(lambda first: 1 << 60)
