"""Objects, growth, the footprint, and the line that a row names."""

import shutil
import subprocess
import sys

from tests import harness
from tests.preload.support import (
    BUILT,
    MIB,
    OUT_OF_MEMORY,
    Case,
    needs_native,
    needs_plain_build,
    row_of,
    shown,
    sizes,
)

SOURCE = "hosts/verdict.c"
# Kind: count, bytes in all, and the marker of its line.
LEAKS = {
    "stream": (232, 100 * MIB, "@stream"),
    "event": (100, 0, "@event"),
    "module": (40, 80 * MIB, "@module"),
    "graph": (100, 0, "@graph."),
    "texture": (100, 0, "@texture"),
    "mem_pool": (8, 128 * MIB, "@mem_pool"),
    "graph_memory": (8, 128 * MIB, "@graph_memory"),
    "vmm": (8, 128 * MIB, "@vmm"),
}


def lead(stack):
    return next(frame for frame in stack if not frame["folded"])


def parts(moment):
    return {part["name"]: part["bytes"] for part in moment["parts"]}


class VerdictCase(Case):
    def scenario(self, *arguments, **options):
        return self.play("hosts/verdict", *arguments, **options)


class Objects(VerdictCase):
    def test_made_in_every_round_and_never_ended_is_a_leak(self):
        for kind, (count, size, marker) in LEAKS.items():
            with self.subTest(kind):
                result = self.scenario("objects", kind, count, "leak", LEAK_EXIT_CODE=9, status=9)
                (leak,) = result.report["leaks"]
                self.assertEqual((leak["kind"], leak["blocks"], leak["bytes"]), (kind, count, size))
                self.assert_at(lead(leak["stack"]), SOURCE, marker)
                self.assertRegex(result.stderr.splitlines()[0], f": {count} [a-zA-Z ]+s leaked")

    def test_ended_in_each_round_is_none(self):
        for kind, (count, _, _) in LEAKS.items():
            with self.subTest(kind):
                result = self.scenario("objects", kind, count, "end", LEAK_EXIT_CODE=9)
                self.assertEqual(result.report["growth"], [])

    def test_a_set_made_once_is_listed_and_no_leak(self):
        for kind, count in ("stream", 32), ("stream", 128), ("event", 4096), ("mem_pool", 8):
            with self.subTest(kind=kind, count=count):
                result = self.scenario("objects", kind, count, "set_up", LEAK_EXIT_CODE=9)
                self.assertEqual(row_of(result.report["objects"], kind=kind)["blocks"], count)
                self.assertIn(": no leaks\n", result.stderr)

    def test_one_for_each_thread_is_no_leak(self):
        self.assert_clean(self.scenario("stream_for_each_thread"))

    def test_a_reset_does_not_hide_a_leak(self):
        result = self.scenario("objects", "event", 100, "reset")
        self.assertIn(
            "100 events leaked (all released only by the end of a context)", result.stderr
        )

    def test_handles_made_over_and_over_are_one_leak(self):
        result = self.scenario("handles", BUILT / "libcublas.so", 300, 0)
        (leak,) = result.report["leaks"]
        self.assertEqual((leak["blocks"], leak["bytes"]), (300, 300 * (8 * MIB + 1024)))
        self.assertIn(": 300 cuBLAS handles leaked", result.stderr)
        self.assert_at(lead(leak["stack"]), SOURCE, "@handle")

    def test_an_unrolled_loop_is_judged_as_one(self):
        for library, noun, marker in (
            ([], "memory pools", "@mem_pool"),
            ([BUILT / "libcublas.so"], "cuBLAS handles", "@unrolled_handle"),
        ):
            with self.subTest(noun):
                result = self.scenario("unrolled", 0, *library)
                self.assertIn(f": 8 {noun} leaked", result.stderr)
                self.assert_at(lead(result.report["leaks"][0]["stack"]), SOURCE, marker)
                self.assert_clean(self.scenario("unrolled", 100, *library))

    def test_handles_of_a_set_up_are_kept(self):
        result = self.scenario("handles", BUILT / "libcublas.so", 8, 100)
        self.assert_clean(result)
        self.assertEqual(sum(sizes(result.report["kept"])), 8 * (8 * MIB + 1024))

    def test_a_name_that_only_starts_like_a_known_library_excuses_nothing(self):
        for name in "libtorch_scatter.so", "libtorchaudio.so", "libcublas_mine.so":
            with self.subTest(name):
                library = shutil.copy(BUILT / "libcublas.so", self.folder / name)
                result = self.scenario("handles", library, 1, 0)
                self.assertEqual(result.report["leaked_bytes"], 8 * MIB + 1024)

    def test_frames_of_rmms_library_are_folded_whatever_their_names(self):
        library = shutil.copy(BUILT / "libcublas.so", self.folder / "librmm.so")
        leak, *_ = self.scenario("handles", library, 1, 0).report["leaks"]
        self.assert_at(lead(leak["stack"]), SOURCE, "@handle")


class Footprint(VerdictCase):
    def test_parts_add_up_to_the_drivers_figure(self):
        names = {"stream": "streams", "module": "modules", "mem_pool": "driver_pools"}
        for kind in *names, "graph_memory":
            count, size, marker = LEAKS[kind]
            with self.subTest(kind):
                result = self.scenario("objects", kind, count, "leak", BACKGROUND=0)
                (row,) = result.report["footprint"]
                self.assertEqual([row["end"]["driver_bytes"]], shown(result, "process_bytes"))
                self.assertEqual(sum(parts(row["end"]).values()), row["end"]["driver_bytes"])
                part = row_of(row["end"]["parts"], name=names.get(kind, kind))
                self.assertEqual(part["bytes"], size)
                self.assert_at(part["stack"][0], SOURCE, marker)

    def test_peak_outlasts_the_context(self):
        (row,) = self.scenario("objects", "module", 40, "reset").report["footprint"]
        self.assertEqual((parts(row)["modules"], row["end"]["driver_bytes"]), (80 * MIB, 0))

    def test_nothing_is_held_once_an_exit_handler_has_ended_the_context(self):
        (row,) = self.scenario("context_ended_at_exit").report["footprint"]
        self.assertEqual((parts(row)["modules"], row["end"]["driver_bytes"]), (2 * MIB, 0))

    def test_stacks_that_a_launch_grew(self):
        (row,) = self.scenario("stacks_at_launch").report["footprint"]
        part = row_of(row["parts"], name="kernel_stacks", bytes=256 * MIB, estimated=True)
        self.assert_at(part["stack"][0], SOURCE, "@launch")

    def test_stacks_and_heap_keep_their_lines_once_sampling_has_used_its_time(self):
        for scenario, name, size, marker in (
            (["large_stacks", "1K"], "kernel_stacks", 512 * MIB, "@limit"),
            (["stacks_at_launch"], "kernel_stacks", 256 * MIB, "@launch"),
            (["stacks_at_launch"], "kernel_heap", 64 * MIB, "@heap"),
        ):
            with self.subTest(marker):
                (row,) = self.scenario(*scenario, env={"CUDASIM_NVML": "slow"}).report["footprint"]
                part = row_of(row["parts"], name=name)
                self.assertAlmostEqual(part["bytes"], size, delta=2 * MIB)  # an unmeasured module
                self.assert_at(part["stack"][0], SOURCE, marker)

    def test_an_unmeasured_load_keeps_what_a_sample_saw_during_it(self):
        (row,) = self.scenario("slow_load", env={"CUDASIM_NVML": "slow"}).report["footprint"]
        self.assertEqual(parts(row["end"]).get("modules"), 2 * MIB)

    def test_says_what_the_total_rests_on(self):
        for setting, basis in ("", "nvml"), ("container", "nvml_other_pid"), ("broken", "parts"):
            with self.subTest(basis):
                result = self.scenario("large_stacks", "1K", env={"CUDASIM_NVML": setting})
                (row,) = result.report["footprint"]
                self.assertEqual(
                    [row["basis"], row["bytes"]], [basis, *shown(result, "process_bytes")]
                )
                self.assertEqual(parts(row)["kernel_stacks"], 512 * MIB)
                self.assertEqual("NVML gave no total" in result.stderr, basis == "parts")

    def test_out_of_memory_names_the_programs_own_stacks(self):
        result = self.scenario("large_stacks", "600M", env={"CUDASIM_MEMORY": "1G"})
        self.assertEqual(shown(result, "result"), [OUT_OF_MEMORY])
        self.assertEqual(result.report["errors"][0]["cause"], "own use")
        message = result.stderr.partition("cudapool: /")[0]
        line = harness.line_of(f"tests/preload/{SOURCE}", "@limit")
        self.assertRegex(message, f"512 MiB  kernel stacks.*verdict.c:{line}")

    def test_passing_the_limit_by_other_memory_is_said_once(self):
        for limit, count in ("100M", 1), ("1G", 0):
            result = self.scenario("large_stacks", "1K", LIMIT=limit)
            self.assertEqual(result.stderr.count("past CUDAPOOL_LIMIT"), count)


class Growth(VerdictCase):
    def test_found_though_all_is_freed_and_a_warm_up_was_higher(self):
        for shape in "grows", "scoped", "sleeps":
            with self.subTest(shape):
                result = self.scenario("rounds", shape, LEAK_EXIT_CODE=9)
                (row,) = result.report["growth"]
                self.assertEqual((row["bytes"], row["blocks"]), (400 * MIB, 200))
                self.assert_at(lead(row["stack"]), SOURCE, "@keep")
                self.assertIn("1 site kept growing, by 400 MiB", result.stderr.splitlines()[0])
                floors = result.report["history"][0]["floor_bytes"]
                self.assertGreater(max(floors), 350 * MIB)

    def test_loads_caches_and_scratch_are_not(self):
        for shape in "loads", "batch", "levels_off", "varies", "epochs":
            with self.subTest(shape):
                self.assertEqual(self.scenario("rounds", shape).report["growth"], [])

    def test_gate(self):
        for most, status in ("399M", 9), ("400M", 0):
            self.scenario("rounds", "grows", LEAK_EXIT_CODE=9, MAX_GROWTH=most, status=status)

    def test_suppressed(self):
        rules = self.folder / "rules"
        rules.write_text("leak:^keep$\n")
        self.assertEqual(self.scenario("rounds", "grows", SUPPRESSIONS=rules).report["growth"], [])


class Lines(VerdictCase):
    def test_a_frame_that_every_site_passes_is_folded_unless_it_is_own(self):
        for settings, marker in ({}, "@first"), ({"OWN": ' x, "keep" '}, "@keep"):
            leak = row_of(self.scenario("wrapped", **settings).report["leaks"], bytes=1)
            self.assert_at(lead(leak["stack"]), SOURCE, marker)

    def test_fold(self):
        (row,) = self.scenario("rounds", "grows", FOLD="other,^keep$").report["growth"]
        self.assertEqual(lead(row["stack"])["function"], "rounds")

    def test_nvtx_ranges_are_scopes_unless_claimed_or_off(self):
        def scopes(*arguments, **options):
            leaks = self.scenario("ranges", *arguments, **options).report["leaks"]
            return [row_of(leaks, bytes=size)["scope"] for size in (1, 2, 3)]

        self.assertEqual(scopes(), ["outer/inner", "outer", None])
        self.assertEqual(scopes(NVTX=0), [None] * 3)
        self.assertEqual(scopes("claimed", env={"NVTX_INJECTION64_PATH": "tool.so"}), [None] * 3)

    def test_a_suppression_can_name_the_call(self):
        rules = self.folder / "rules"
        for rule, left in (
            ("cuMemAlloc", []),
            ("^cuMemAlloc_v2$", []),
            ("cuMemAllocHost", [1, 2, 3]),
        ):
            rules.write_text(f"leak:{rule}\n")
            self.assert_leaks(self.scenario("wrapped", SUPPRESSIONS=rules), left)

    def test_carving_a_slab_is_no_reuse(self):
        result = self.scenario("wrapped")
        self.assertEqual(
            [(pool["hits"], pool["reuses"]) for pool in result.report["pools"]], [(2, 0)]
        )

    def test_a_late_call_that_is_no_free_leaves_the_leak(self):
        for program in "runtime-static", "runtime-shared":
            self.assert_leaks(self.play(program, "late_use"), [2000])

    @needs_native
    def test_a_late_call_with_no_names_is_not_proven(self):
        stripped = self.folder / "stripped"
        subprocess.run(["strip", "-o", stripped, BUILT / "runtime-static"], check=True)
        self.assertIn("not proven", self.play(stripped, "late_use").stderr)

    @needs_native
    @needs_plain_build
    def test_python_code_at_a_reused_address_has_its_own_file(self):
        result = harness.run_reported(
            [sys.executable, harness.ROOT / "tests/preload/programs/cells.py"]
        )
        (leak,) = result.report["leaks"]
        self.assertIn("<cell-13>", [frame["file"] for frame in leak["stack"]])
