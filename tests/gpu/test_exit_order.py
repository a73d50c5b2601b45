"""A block that is freed after main returns is no leak, and freeing it does not crash."""

from tests.gpu.case import GpuCase


class ExitOrder(GpuCase):
    source = "programs/exit_order.cu"

    def test_global_vector(self):
        self.assert_clean(self.succeed("global_vector", {"GLOBAL_VECTOR": 1}))

    def test_global_vector_shared_runtime(self):
        self.assert_clean(self.succeed("global_vector", {"GLOBAL_VECTOR": 1}, "_shared"))

    def test_global_constructed_before_cuda(self):
        self.assert_clean(self.succeed("global_destructor"))

    def test_global_constructed_before_cuda_shared_runtime(self):
        self.assert_clean(self.succeed("global_destructor", variant="_shared"))

    def test_atexit_before_cuda(self):
        self.assert_clean(self.succeed("handler_before_cuda"))

    def test_atexit_before_cuda_shared_runtime(self):
        self.assert_clean(self.succeed("handler_before_cuda", variant="_shared"))

    def test_atexit_after_cuda(self):
        self.assert_clean(self.succeed("handler_after_cuda"))

    def test_late_free_does_not_hide_a_leak(self):
        run = self.succeed("late_free_beside_leak")
        self.assert_leak(run, "@forgotten", 7001)
        self.assert_leak_count(run, 1)
