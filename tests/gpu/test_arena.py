"""cudapool_arena.cuh, in a program linked with -lcudapool."""

from tests.gpu.case import GpuCase, MiB


class Arena(GpuCase):
    source = "programs/arena.cu"

    def check(self, scenario, name, capacity, peak=None):
        run = self.succeed(scenario, preload=())
        arena = self.entry(run, "arenas", name=name)
        self.assertEqual(arena["capacity_bytes"], capacity)
        if peak is None:
            self.assertTrue(0 < arena["peak_bytes"] <= capacity)
        else:
            self.assertEqual(arena["peak_bytes"], peak)
        return run

    def test_no_two_results_overlap(self):
        self.assert_clean(self.check("no_overlap", "direct", 64 * MiB))

    def test_no_two_results_of_cursors_overlap(self):
        self.check("no_overlap_with_cursors", "chunked", 128 * MiB)

    def test_two_arenas_in_one_warp(self):
        self.check("two_arenas_in_one_warp", "odd", MiB, peak=5000 * 32)

    def test_exhaustion_returns_null(self):
        self.check("exhaustion", "small", 64000, peak=64000)

    def test_bad_requests(self):
        self.check("bad_requests", "untouched", 4096, peak=4096)

    def test_reset_and_release(self):
        self.assert_clean(self.check("reset_and_release", "frames", MiB, peak=48000))

    def test_mark_of_arena_never_queried(self):
        self.check("never_queried", "scoped", MiB, peak=100 * 32)

    def test_mark_and_leak_of_arena_never_released(self):
        run = self.check("never_released", "forgotten", 2 * MiB, peak=500 * 80)
        counter = 8
        self.assert_leak(run, "@forgotten", 2 * MiB + counter, "async")
