"""What the figures say about small traces whose answers are known."""

import re
import subprocess
from pathlib import Path

from tests import harness

from .support import (
    DOES_NOT_FIT,
    FITS,
    HEADER,
    MIB,
    REPLAY,
    ReplayTest,
    allocate,
    figures,
    free,
    launch_arguments,
    replay,
    row,
    trace,
)


def pair(size):
    return allocate(0x1000, size) + free(0x1000, size)


def blocks(count, size):
    return "".join(allocate(number, size) for number in range(1, count + 1))


class Playing(ReplayTest):
    def test_a_loop_reuses_one_slab(self):
        found = self.figures_of(trace(pair(1000) * 100))
        self.assertEqual(found["Hit rate"], (99, 100))
        self.assertEqual((found["Peak requested"], found["Peak reserved"]), (1000, 2 * MIB))
        self.assertEqual((found["Driver allocations"], found["Driver frees"]), (1, 0))

    def test_no_idle_memory_means_no_reuse(self):
        found = self.figures_of(trace(pair(4 * MIB) * 10), max_idle=0)
        self.assertEqual((found["Hit rate"], found["Driver frees"]), ((0, 10), 10))
        self.assertEqual(found["Idle cap misses"], 9)

    def test_the_limit_can_be_used_to_the_last_byte(self):
        found = self.figures_of(trace(blocks(32, 16 * MIB)), limit="512M")
        self.assertEqual(found["Peak reserved"], 512 * MIB)

    def test_failures_are_listed_by_line_and_their_frees_are_expected(self):
        result = replay(trace(blocks(39, 16 * MIB), free(39, 16 * MIB)), limit="512M")
        self.assertEqual((result.returncode, result.stderr), (DOES_NOT_FIT, ""))
        self.assertRegex(result.stdout, r"\A7 of 39 allocations failed under a limit of 512 MiB")
        self.assertIn("line 34: 16.0 MiB, with 512 MiB in use and 512 MiB reserved", result.stdout)
        self.assertIn("and 2 more", result.stdout)
        self.assertEqual(figures(result.stdout)["Peak requested"], 39 * 16 * MIB)

    def test_the_device_is_a_limit_too(self):
        result = replay(trace(blocks(2, 600 * MIB)), ["--device-memory", "1G", "-"])
        self.assertRegex(result.stdout, r"\A1 of 2 allocations failed on a GPU of 1.00 GiB")

    def test_idle_slabs_make_way(self):
        found = self.figures_of(trace(pair(60 * MIB), pair(80 * MIB)), limit="100M")
        self.assertEqual((found["Peak reserved"], found["Driver frees"]), (80 * MIB, 1))

    def test_the_exact_size_is_the_last_resort(self):
        found = self.figures_of(trace(pair(3 * MIB) * 2), limit="3M")
        self.assertEqual((found["Unpooled"], found["Peak in slabs"]), (2, 0))
        self.assertEqual(found["Peak reserved"], 3 * MIB)

    def test_the_initial_slab_serves_every_size(self):
        found = self.figures_of(trace(pair(100), pair(90 * MIB)), initial_size="100M")
        self.assertEqual((found["Hit rate"], found["Peak reserved"]), ((2, 2), 100 * MIB))

    def test_an_initial_slab_over_the_limit_is_done_without(self):
        result = replay(trace(pair(100)), initial_size="2G", limit="1G")
        self.assertIn("warning: CUDAPOOL_INITIAL_SIZE: 2.00 GiB does not fit", result.stderr)
        self.assertEqual(result.returncode, FITS)

    def test_track_keeps_the_limit_and_off_does_not(self):
        content = trace(blocks(3, 1000))
        tracked = self.figures_of(content, status=DOES_NOT_FIT, mode="track", limit=2000)
        self.assertEqual(tracked["Unpooled"], 2)
        self.assertEqual(self.figures_of(content, mode="off", limit=2000)["Unpooled"], 3)

    def test_a_recorded_failure_is_tried_again(self):
        failures = [row("allocate failure", "(nil)", size) for size in (MIB, 2**64 - 1)]
        found = self.figures_of(trace(*failures), status=DOES_NOT_FIT)
        self.assertEqual(found["Recorded failures"], (2, 1))
        self.assertEqual((found["Peak requested"], found["Never freed"]), (MIB, 0))

    def test_memory_does_not_grow_with_the_length_of_the_trace(self):
        if harness.SANITIZER_RUNTIME or b"__asan_init" in REPLAY.read_bytes():
            self.skipTest("a sanitizer keeps freed memory")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        peaks_kib = []
        with subprocess.Popen(**launch_arguments(["-"], {}), **pipes, text=True) as process:
            process.stdin.write(HEADER)
            for pointers in (range(1, 10_001), range(10_001, 110_001)):
                process.stdin.writelines(allocate(p, 256) + free(p, 256) for p in pointers)
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks_kib.append(int(re.search(r"Vm(?:HWM|RSS):\s*(\d+)", status)[1]))
            self.assertRegex(process.communicate()[0], r"\A110,000 allocations succeeded")
        self.assertLess(peaks_kib[1] - peaks_kib[0], 1024)
