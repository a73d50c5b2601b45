"""No thread or signal handler sees the library's state half-changed."""

from tests.preload.support import IN_HANDLER, MIB, Case, shown


class Races(Case):
    def play_with_delays(self, scenario, **options):
        for seed in 1, 2, 3:
            with self.subTest(seed=seed):
                self.play("hosts/races", scenario, env={"CUDASIM_DELAY_SEED": seed}, **options)

    def test_retain_against_release(self):
        self.play_with_delays("primary_context")

    def test_block_is_known_while_its_free_is_checked(self):
        self.play_with_delays("pending_block_stays_known")

    def test_two_threads_wait_for_one_pending_free(self):
        self.play("hosts/races", "pending_block_serves_two", LIMIT="64M")

    def test_threads_wait_for_a_slab_that_is_on_its_way(self):
        self.play_with_delays("slab_on_its_way_serves_all", LIMIT="1G", INITIAL_SIZE="1G")

    def test_signal_handler_that_exits(self):
        for _ in range(12):
            result = self.play("hosts/races", "exit_from_handler", REPORT="none", env=IN_HANDLER)
            self.assertEqual(result.report["errors"], [])


class SideEffects(Case):
    def test_free_leaves_the_drivers_pool_alone(self):
        plain = self.play("hosts/races", "free_beside_driver_pool", preload=())
        self.assertGreaterEqual(shown(plain, "reserved")[0], 64 * MIB)
        for options in {}, {"FREE": "ordered"}, {"FILL": "zero"}:
            with self.subTest(options):
                result = self.play(
                    "hosts/races", "free_beside_driver_pool", IDLE_TIMEOUT="none", **options
                )
                self.assertEqual(result.stdout, plain.stdout)

    def test_failure_trims_pinned_memory_too(self):
        self.play("hosts/races", "device_failure_trims_pinned")
