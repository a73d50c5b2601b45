"""The limit, and the explanation of each way to run out of memory."""

from tests.preload.support import MIB, OUT_OF_MEMORY, Case, row_of, shown

SMALL_GPU = {"CUDASIM_MEMORY": "1G"}


class Limit(Case):
    def test_growth_does_not_eat_the_limit(self):
        for mode in "pool", "track":
            with self.subTest(mode):
                result = self.steps("device=16M " * 33, LIMIT="512M", MODE=mode)
                self.assertEqual(shown(result, "device"), [0] * 32 + [OUT_OF_MEMORY])

    def test_pool_is_intact_afterwards(self):
        frees = " ".join(f"free={i}" for i in range(32))
        result = self.steps(f"{'device=16M ' * 33} {frees} device=512M free=33", LIMIT="512M")
        self.assertEqual(shown(result, "device")[-2:], [OUT_OF_MEMORY, 0])
        self.assertEqual(shown(result, "free"), [0] * 33)
        self.assert_leaks(result, [])
        self.assertEqual(result.report["pools"][0]["peak_reserved_bytes"], 512 * MIB)

    def test_kinds_that_it_covers(self):
        covered = "device", "async", "vmm", "array"
        for kind in (*covered, "managed", "pinned", "registered"):
            with self.subTest(kind):
                result = self.steps(f"device=12M {kind}=8M", LIMIT="16M")
                self.assertEqual(shown(result, kind)[-1], OUT_OF_MEMORY if kind in covered else 0)

    def test_idle_slabs_make_way_for_other_kinds(self):
        result = self.steps("device=16M free=0 vmm=16M free=1 async=16M device=2M", LIMIT="16M")
        self.assertEqual(shown(result, "vmm") + shown(result, "async"), [0, 0])
        self.assertEqual(shown(result, "device"), [0, OUT_OF_MEMORY])

    def test_each_gpu_has_its_own(self):
        steps = "device=16M gpu=1 device=16M device=2M"
        result = self.steps(steps, LIMIT="16M", env={"CUDASIM_DEVICES": 2})
        self.assertEqual(shown(result, "device"), [0, 0, OUT_OF_MEMORY])

    def test_free_memory_respects_it(self):
        result = self.steps("device=16M available free=0 available", LIMIT="64M")
        self.assertEqual(shown(result, "available"), [48 * MIB, 64 * MIB])


class Stranding(Case):
    def test_exported_small_blocks_take_what_they_do_in_the_driver(self):
        for order in "in_turn", "together":
            with self.subTest(order):
                plain = self.play("hosts/stranding", "export_many", order, preload=())
                pooled = self.play("hosts/stranding", "export_many", order)
                self.assertEqual(shown(pooled, "taken"), shown(plain, "taken"))

    def test_initial_slab_outlasts_exports(self):
        for size, slabs in ("4K", 1), ("32M", 3):
            with self.subTest(size):
                options = {"INITIAL_SIZE": "64M", "MAX_SHARED": "16M"}
                result = self.play("hosts/stranding", "export_twice", size, **options)
                (pool,) = result.report["pools"]
                self.assertEqual(pool["reserved_bytes"], 64 * MIB)
                self.assertEqual(pool["driver_allocations"], slabs)

    def test_what_is_freed_on_a_full_gpu_can_go_back(self):
        result = self.play("hosts/stranding", "free_when_full", env={"CUDASIM_MEMORY": "100G"})
        self.assertEqual(shown(result, "stack"), [0, 0, 0])

    def test_records_outlast_their_descriptor_and_threads(self):
        self.play("hosts/stranding", "export_on_threads")


class Explanations(Case):
    def assert_cause(self, result, cause, *words):
        self.assertEqual(row_of(result.report["errors"], type="out_of_memory")["cause"], cause)
        for word in ("out of memory", *words):
            self.assertIn(word, result.stderr)

    def explain(self, steps, **options):
        """With no text report, so that stderr has only what was said at the time."""
        return self.steps(steps, REPORT="none", env=SMALL_GPU, **options)

    def test_limit(self):
        result = self.explain("device=48M device=20M", LIMIT="64M")
        self.assert_cause(result, "limit", "CUDAPOOL_LIMIT", "20.0 MiB", "48.0 MiB", "device.c:")

    def test_fragmentation(self):
        steps = "device=200M " * 4 + "free=0 free=2 device=400M"
        self.assert_cause(
            self.explain(steps, INITIAL_SIZE="800M"), "fragmentation", "CUDAPOOL_INITIAL_SIZE"
        )

    def test_fragmentation_counts_retired_bytes(self):
        options = {"INITIAL_SIZE": "800M", "REPORT": "none", "env": SMALL_GPU}
        result = self.play("hosts/stranding", "export_then_ask", "500M", **options)
        self.assert_cause(result, "fragmentation", "500 MiB of it cannot be reused")

    def test_own_use(self):
        self.assert_cause(self.explain("device=800M device=400M"), "own use", "800 MiB", "holders")

    def test_held_elsewhere(self):
        env = {**SMALL_GPU, "CUDASIM_NEIGHBOUR": "800M"}
        result = self.steps("device=400M", REPORT="none", env=env)
        self.assert_cause(result, "held elsewhere", "nvidia-smi")

    def test_own_memory_that_is_unexplained(self):
        self.assert_cause(self.explain("hog=800M device=400M"), "own use", "800 MiB  unexplained")

    def test_host_memory(self):
        self.assert_cause(self.explain("pinned=1000000G"), "host memory", "pin")

    def test_injected(self):
        self.assert_cause(self.explain("device=1K", FAIL_AT=1), "injected", "CUDAPOOL_FAIL_AT")

    def test_explanations_are_capped_and_all_are_counted(self):
        result = self.explain("device=2G " * 50)
        self.assertIn(result.stderr.count("out of memory"), range(1, 6))
        self.assertEqual(sum(error["count"] for error in result.report["errors"]), 50)

    def test_retry_that_succeeds_says_nothing(self):
        result = self.explain("device=600M free=0 vmm=800M", MAX_IDLE="100%")
        self.assertEqual(shown(result, "vmm"), [0])
        self.assertEqual((result.stderr, result.report["errors"]), ("", []))
