"""A pool that holds the whole GPU idle is never the cause of out of memory."""

from tests.gpu.case import GpuCase


class FullGpu(GpuCase):
    source = "programs/full_gpu.cpp"
    alone = True

    def check(self, scenario):
        run = self.succeed(scenario, {"CUDAPOOL_MAX_IDLE": "100%"})
        self.assertGreater(self.entry(run, "pools", kind="device")["driver_frees"], 0)
        self.assert_leak_count(run, 0)

    def test_no_stale_error_after_trim_and_retry(self):
        self.check("one_large_block")

    def test_cublas_create_after_hoarding(self):
        self.check("create_cublas")

    def test_occupancy_loads_a_module(self):
        self.check("occupancy")

    def test_kernel_node_loads_a_module(self):
        self.check("kernel_node")

    def test_calls_that_need_gpu_memory_on_some_drivers(self):
        for scenario in "cache_config", "ipc_event", "pinned", "registered":
            self.assert_leak_count(self.succeed(scenario, {"CUDAPOOL_MAX_IDLE": "100%"}), 0)
