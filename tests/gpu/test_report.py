"""The report leads to the source line of each mistake, for each kind of memory."""

import signal

from tests.gpu.case import GpuCase, MiB, user_place


class Mistakes(GpuCase):
    source = "programs/mistakes.cu"

    def test_leak_in_loop(self):
        run = self.succeed("leak_in_loop", {"CUDAPOOL_REPORT": "stderr"})
        self.assert_leak(run, "@scratch", 100 * 30001, blocks=100)
        self.assert_leak_count(run, 1)
        self.assert_on_first_screen(run.stderr, "@scratch")

    def test_out_of_memory(self):
        run = self.succeed("out_of_memory", {"CUDAPOOL_REPORT": "stderr"})
        error = self.entry(run, "errors", type="out_of_memory")
        self.assertEqual(user_place(error["stack"]), self.place("@excess"))
        self.assert_on_first_screen(run.stderr, "@excess")
        self.assert_on_first_screen(run.stderr, "@holder")

    def test_double_free(self):
        run = self.succeed("double_free", {"CUDAPOOL_REPORT": "stderr"})
        error = self.entry(run, "errors", type="double_free")
        markers = {"stack": "@second_free", "allocated_at": "@allocated", "freed_at": "@first_free"}
        for key, marker in markers.items():
            self.assertEqual(user_place(error[key]), self.place(marker), key)
        self.assert_on_first_screen(run.stderr, "@second_free")

    def test_limit_is_filled_and_pool_survives(self):
        run = self.succeed("fill_limit", {"CUDAPOOL_LIMIT": "512M"})
        self.assertIn("32 blocks, then cudaErrorMemoryAllocation", run.stdout)
        pool = self.entry(run, "pools", kind="device")
        self.assertEqual(pool["peak_reserved_bytes"], 512 * MiB)
        self.assert_leak_count(run, 0)

    def test_block_released_by_reset(self):
        run = self.succeed("leak_then_reset")
        self.assert_leak(run, "@before_reset", 60001)
        self.assertTrue(run.report["leaks"][0]["released_by_reset"])

    def test_abort_keeps_report_and_signal(self):
        run = self.execute(self.command("abort_holding_block"))
        self.assertEqual(run.status, -signal.SIGABRT)
        self.assertTrue(run.json, "there is no JSON report")
        self.assertEqual(self.entry(run, "memory", kind="device")["live_bytes"], 50001)


class Peak(GpuCase):
    source = "programs/thrust_sort.cu"

    def test_peak_from_thrust_temporaries(self):
        run = self.succeed("correct")
        self.assert_clean(run)
        (keys,) = self.sites_at(run.report, "peak", "@keys")
        (temporaries,) = self.sites_at(run.report, "peak", "@temporaries")
        self.assertEqual(keys["bytes"], 250000 * 4)
        self.assertGreater(temporaries["bytes"], keys["bytes"])
        peak = self.entry(run, "totals", space="gpu")["peak_bytes"]
        self.assertEqual(peak, keys["bytes"] + temporaries["bytes"])
        self.assert_on_first_screen(run.text, "@temporaries")


class Kinds(GpuCase):
    source = "programs/kinds.cpp"
    allocations = (
        ("@device", 1000003, "device"),
        ("@pitched", 1024 * 30, "device"),
        ("@managed", 200003, "managed"),
        ("@pinned", 300007, "pinned"),
        ("@registered", 7 * 65536, "pinned"),
        ("@async", 500009, "async"),
        ("@array", 300 * 70 * 8, "array"),
        ("@vmm", 4 * MiB, "vmm"),
    )

    def test_every_kind_leaked(self):
        run = self.succeed("leak")
        for marker, size, kind in self.allocations:
            self.assert_leak(run, marker, size, kind)
        self.assert_leak_count(run, len(self.allocations))

    def test_every_kind_freed(self):
        run = self.succeed("free")
        self.assert_clean(run)
        freed = {entry["kind"] for entry in run.report["memory"] if entry["frees"]}
        self.assertEqual(freed, {kind for _, _, kind in self.allocations})

    def test_every_kind_outlives_its_green_context(self):
        self.assert_clean(self.compare("outlive_green_context"))
