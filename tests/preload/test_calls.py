"""The driver's own pools, calls that are tried again, and calls newer than CUDA 13.0."""

import itertools

from tests.preload.support import MIB, Case, row_of

PROGRAM = "hosts/calls"
TWO_GPUS = {"CUDASIM_DEVICES": 2}


class DriverPools(Case):
    def test_host_and_managed_pools_are_no_gpu_memory(self):
        kinds = {"host": "pinned", "managed": "managed"}
        for place, source in itertools.product(kinds, ("created", "default", "current")):
            with self.subTest(place=place, source=source):
                result = self.play(PROGRAM, "pool_off_the_gpu", place, source, LIMIT="64M")
                (memory,) = result.report["memory"]
                counts = [memory[key] for key in ("kind", "allocations", "frees")]
                self.assertEqual(counts, [kinds[place], 3, 2])
                self.assert_leaks(result, [96 * MIB])
                self.assertEqual(result.report["errors"], [])

    def test_a_pool_counts_against_its_own_gpu(self):
        report = self.play(PROGRAM, "pool_of_another_gpu", LIMIT="64M", env=TWO_GPUS).report
        for device in 0, 1:
            self.assertEqual(row_of(report["memory"], device=device)["peak_bytes"], 60 * MIB)

    def test_a_locality_domain_is_gpu_memory(self):
        result = self.play(PROGRAM, "locality_domain", LIMIT="64M", env=TWO_GPUS)
        self.assertIn("out of memory on GPU 1", result.stderr)

    def test_an_import_is_no_leak_and_its_free_no_error(self):
        self.assert_clean(self.play(PROGRAM, "imported_pointers"))


class OtherCalls(Case):
    def test_calls_are_tried_again_after_a_trim(self):
        report = self.play(PROGRAM, "retries").report
        self.assertEqual(row_of(report["pools"], kind="device")["driver_frees"], 3)

    def test_a_free_keeps_every_kind_of_capture_valid(self):
        for scenario in "free_during_recapture", "free_during_graphics_capture":
            with self.subTest(scenario):
                self.assert_clean(self.play(PROGRAM, scenario))

    def test_copies_with_attributes_stay_in_bounds(self):
        self.assert_clean(self.play(PROGRAM, "copies_with_attributes"))
