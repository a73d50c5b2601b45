"""cudapool_malloc_async and cudapool_free_async, in a program linked with -lcudapool."""

from tests.gpu.case import GpuCase


class StreamApi(GpuCase):
    source = "programs/stream_api.cu"

    def check(self, scenario, env=None):
        self.assert_clean(self.succeed(scenario, env, preload=()))

    def check_reuse(self, scenario):
        self.check(scenario, {"CUDAPOOL_LIMIT": "100M"})

    def test_reuse_on_same_stream(self):
        self.check_reuse("same_stream")

    def test_reuse_on_other_stream(self):
        self.check_reuse("other_stream")

    def test_reuse_after_stream_is_destroyed(self):
        self.check_reuse("destroyed_stream")

    def test_reuse_by_plain_malloc(self):
        self.check_reuse("plain_malloc_after_free")

    def test_alignment(self):
        self.check("alignment")

    def test_alignment_when_the_driver_serves(self):
        self.check("alignment", {"CUDAPOOL_MODE": "track"})

    def test_aligned_blocks_and_cudas_frees(self):
        self.check("aligned_blocks_and_cudas_frees", {"CUDAPOOL_MODE": "track"})

    def test_aligned_blocks_of_a_graph(self):
        report = self.succeed("aligned_blocks_of_a_graph", preload=()).report
        # A graph's memory is not counted, and freeing it is no error.
        self.assertEqual(sum(entry["allocations"] for entry in report["memory"]), 0)
        self.assertEqual((report["leaks"], report["errors"]), ([], []))

    def test_first_cuda_call(self):
        self.check("first_cuda_call")

    def test_capture(self):
        self.check("capture")

    def test_leak(self):
        self.assert_leak(self.succeed("leak", preload=()), "@forgotten", 90001, "async")
