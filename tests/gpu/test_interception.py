"""Every way in which a compiled program reaches the driver: usual results, exact leaks."""

from tests.gpu.case import GpuCase, MiB


class Thrust(GpuCase):
    source = "programs/thrust_sort.cu"

    def check(self, variant):
        run = self.compare("leak", variant=variant)
        self.assert_leak(run, "@raw", 1000003)
        self.assert_leak(run, "@vector", 12345 * 4)
        self.assert_leak_count(run, 2)
        self.assert_reuse(run, at_least=2 * 19)
        # Two leaks, and the keys and temporaries of 20 rounds: no call is counted twice.
        memory = self.entry(run, "memory", kind="device")
        self.assertEqual((memory["allocations"], memory["frees"]), (42, 40))
        self.assert_explained(run)

    def test_thrust_static_runtime(self):
        self.check("")

    def test_thrust_shared_runtime(self):
        self.check("_shared")

    def test_thrust_per_thread_stream(self):
        self.check("_per_thread")


class DriverApi(GpuCase):
    source = "programs/driver_api.cpp"

    def test_linked_with_driver(self):
        run = self.compare("leak")
        self.assert_leak(run, "@forgotten", 70001)
        self.assert_leak_count(run, 1)
        self.assert_reuse(run, at_least=19)


class Deepbind(GpuCase):
    source = "programs/deep_host.cpp"

    def test_plugin_is_limited_and_counted(self):
        run = self.succeed("leak", {"CUDAPOOL_LIMIT": "64M"})
        self.assertEqual((run.stdout.split()[0], run.report["leaked_bytes"]), ("2", 8 * MiB))

    def test_plugin_resets_the_device(self):
        self.assert_clean(self.compare("reset"))

    def test_plugin_begins_a_capture(self):
        self.assert_clean(self.compare("capture"))

    def test_plugin_exports_a_block(self):
        self.assert_clean(self.compare("share"))


class Libraries(GpuCase):
    source = "programs/libraries.cpp"
    slow = True

    def test_cublas_with_leak(self):
        run = self.compare("cublas_with_leak")
        self.assert_leak(run, "@block", 800011)
        self.assert_leak_count(run, 1)
        self.assert_reuse(run, at_least=8)

    def test_correct_cublas_is_clean(self):
        run = self.succeed("cublas")
        self.assert_clean(run)
        self.assert_explained(run)

    def test_forgotten_cublas_destroy_is_under_kept(self):
        run = self.succeed("cublas_without_destroy")
        self.assert_clean(run)
        self.assertEqual(
            {s["owner"] for s in self.sites_at(run.report, "kept", "@handle")}, {"cuBLAS"}
        )
        kept = [
            sum(site["bytes"] for site in each.report["kept"])
            for each in (run, self.succeed("cublas"))
        ]
        self.assertGreater(*kept, "bytes kept without and with cublasDestroy")

    def test_cufft(self):
        run = self.compare("cufft")
        self.assert_clean(run)
        # The program makes three allocations; the others are cuFFT's.
        self.assertGreater(self.entry(run, "memory", kind="device")["allocations"], 3)
        self.assert_explained(run)
