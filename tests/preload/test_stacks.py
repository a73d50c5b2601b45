"""Stacks are right however hot or odd, and in Python."""

import sys
from pathlib import Path

from tests import harness
from tests.preload.support import (
    IN_HANDLER,
    SANITIZERS,
    Case,
    functions,
    needs_native,
    needs_plain_build,
    row_of,
    shown,
)

PYTHON_HOST = "tests/preload/programs/python_host.py"


class Stacks(Case):
    @needs_native
    def test_libunwind_is_left_alone(self):
        self.assertEqual(shown(self.play("driver", "find_libunwind"), "libunwind"), [0])

    def test_alternating_callers_depths_and_frame_sizes(self):
        for threads, each in (1, 12000), (4, 3000):
            with self.subTest(threads=threads):
                result = self.play("driver", "alternating_routes", threads, each)
                self.check_routes(result.report["leaks"], threads * each)

    def test_realigned_and_signal_frames(self):
        leaks = self.play("driver", "odd_frames", env=IN_HANDLER).report["leaks"]
        realigned, handled = (functions(row_of(leaks, bytes=n)["stack"]) for n in (10000, 20000))
        self.assertEqual(realigned[2:5], ["from_left", "realigned", "odd_frames"])
        self.assertEqual(handled[2:4], ["from_right", "on_signal"])
        self.assertIn("odd_frames", handled)

    def check_routes(self, leaks, total):
        self.assertEqual((len(leaks), sum(leak["blocks"] for leak in leaks)), (8, total))
        for leak in leaks:
            # Each route has its own size, so one misfiled block leaves a remainder.
            size, remainder = divmod(leak["bytes"], leak["blocks"])
            self.assertEqual(remainder, 0, leak)
            caller = {1: "from_left", 2: "from_right"}[size // 100]
            expected = ["allocate", *["descend"] * (size % 100 + 1), caller, "take_routes"]
            self.assertEqual(functions(leak["stack"]), expected)

    def test_depth(self):
        for depth, frames in ("", 32), (0, 0), (1, 1), (5, 5), (128, 65):
            with self.subTest(depth=depth):
                result = self.play("driver", "deep_stack", STACK_DEPTH=depth)
                self.assertEqual(len(result.report["leaks"][0]["stack"]), frames)

    def test_exceptions_and_thread_exit_still_unwind(self):
        result = self.play("runtime-shared", "unwinding_still_works")
        self.assertEqual(shown(result, "caught"), [7])
        self.assert_clean(result)

    def test_host_that_closes_and_reuses_descriptors(self):
        victim, trace = self.folder / "victim", self.folder / "trace.csv"
        victim.write_text("the host's data")
        # TSan takes the closing of a descriptor that another thread waits on for a race.
        background = int("thread" not in SANITIZERS)
        result = self.play(
            "driver", "reused_descriptors", victim, TRACE=trace, BACKGROUND=background
        )
        self.assertEqual(victim.read_text(), "the host's data")
        stack = row_of(result.report["leaks"], bytes=202)["stack"]
        self.assertIn("reused_descriptors", functions(stack))
        self.assertEqual(len(trace.read_text().splitlines()), 1 + 2 + 2 * 2000)


@needs_native
@needs_plain_build
class Python(Case):
    def host(self, scenario):
        result = harness.run_reported([sys.executable, harness.ROOT / PYTHON_HOST, scenario])
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def test_leaks_name_python_lines(self):
        result = self.host("leak")
        for size, marker in (1000, "# on the main thread"), (2000, "# on another thread"):
            stack = row_of(result.report["leaks"], bytes=size)["stack"]
            inner, outer = [f for f in stack if Path(f["file"] or "").suffix == ".py"][:2]
            self.assertEqual(inner["function"], "load_weights")
            self.assert_at(inner, "programs/python_host.py", "# weights")
            self.assert_at(outer, "programs/python_host.py", marker)
        self.assertIn("load_weights", result.stderr)

    def test_api_through_ctypes(self):
        result = self.host("api")
        self.assertEqual(shown(result, "live"), [1000])
        self.assertEqual(shown(result, "observed"), [1000])
        self.assertEqual(row_of(result.report["leaks"], scope="training")["bytes"], 1000)
