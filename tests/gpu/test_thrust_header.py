"""cudapool_thrust.hpp, in a program linked with -lcudapool."""

from tests.gpu.case import GpuCase


class ThrustHeader(GpuCase):
    source = "programs/thrust_header.cu"

    def test_sorts_from_threads(self):
        run = self.succeed("sort_from_threads", preload=())
        self.assert_clean(run)
        # Keys and temporaries for 5 rounds on 8 threads.
        self.assertEqual(self.entry(run, "memory", kind="async")["allocations"], 2 * 5 * 8)

    def test_sort_does_not_block(self):
        self.assert_clean(self.succeed("sort_without_blocking", preload=()))

    def test_vector_on_recycled_block(self):
        self.assert_clean(self.succeed("vector_on_recycled_block", preload=()))

    def test_stream_follows_block(self):
        self.assert_clean(self.succeed("stream_follows_block", preload=()))

    def test_out_of_memory_throws(self):
        run = self.succeed("out_of_memory", {"CUDAPOOL_LIMIT": "100M"}, preload=())
        self.assertEqual({error["type"] for error in run.report["errors"]}, {"out_of_memory"})
        self.assert_leak_count(run, 0)
