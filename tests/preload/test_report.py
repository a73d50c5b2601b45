"""The figures of the report, and the places that it names."""

from tests.preload.support import BUILT, KIB, MIB, Case, functions, row_of, shown, sizes

SITES = "programs/sites.c"
KINDS = {
    "device": "device",
    "managed": "managed",
    "pinned": "pinned",
    "registered": "pinned",
    "async": "async",
    "vmm": "vmm",
    "array": "array",
}


class Leaks(Case):
    def test_grouped_by_stack_largest_first(self):
        for mode in "pool", "track":
            with self.subTest(mode):
                report = self.play("driver", "leaks", MODE=mode).report
                groups = [(leak["bytes"], leak["blocks"]) for leak in report["leaks"]]
                self.assertEqual(groups, [(5 * MIB + 1, 1), (3003, 3), (77, 1)])
                self.assertEqual(report["leaked_bytes"], 5 * MIB + 1 + 3003 + 77)
                self.assertEqual((report["ended_by"], report["complete"]), ("exit", True))

    def test_lines(self):
        result = self.play("driver", "leaks")
        for size, marker in (3003, "/* in a loop */"), (77, "/* once */"):
            stack = row_of(result.report["leaks"], bytes=size)["stack"]
            self.assertEqual(functions(stack), ["load_mesh", "leaks", "main"])
            self.assert_at(stack[0], SITES, "/* mesh */")
            self.assert_at(stack[1], SITES, marker)
            self.assertIn(f"sites.c:{stack[1]['line']}", result.stderr)
        self.assertIn("leaked", result.stderr.splitlines()[0])

    def test_inlined_frames(self):
        stack = self.play("driver", "leaks").report["leaks"][0]["stack"]
        self.assertEqual(functions(stack), ["inlined_helper", "leaks", "main"])
        self.assert_at(stack[0], SITES, "/* inlined allocation */")
        self.assert_at(stack[1], SITES, "/* inlined call */")

    def test_stripped_program_gets_module_and_offset(self):
        named = self.play("driver", "leaks").report["leaks"][1]["stack"][0]
        result = self.play("driver-stripped", "leaks")
        frame = result.report["leaks"][1]["stack"][0]
        self.assertEqual((frame["function"], frame["line"]), (None, None))
        self.assertEqual(frame["module"], str(BUILT / "driver-stripped"))
        self.assertEqual(frame["offset"], named["offset"])
        self.assertRegex(frame["build_id"], "^[0-9a-f]+$")
        self.assertIn(f"{frame['offset']:#x}", result.stderr)

    def test_templates_are_demangled_shortened_and_folded(self):
        for program in "runtime-static", "runtime-shared":
            with self.subTest(program):
                result = self.play(program, "template_leak")
                library, user = row_of(result.report["leaks"], bytes=8000)["stack"][:2]
                self.assertEqual((library["folded"], user["folded"]), (True, False))
                self.assertIn("thrust::temporary_buffer<double", library["function"])
                self.assertIn("solver::Grid<double>::refine", user["function"])
                self.assert_at(user, "programs/cxx.cpp", "// refine")
                self.assertIn("refine", result.stderr)
                self.assertNotIn("std::allocator", result.stderr)

    def test_what_a_cuda_library_keeps_is_shown_apart(self):
        result = self.play("loader", "call_plugin", BUILT / "libcublas.so", LEAK_EXIT_CODE=9)
        self.assert_clean(result)
        self.assertEqual(row_of(result.report["kept"], owner="cuBLAS")["bytes"], 1000)
        self.assertIn("cuBLAS", result.stderr)

    def test_blocks_released_by_a_reset_are_marked(self):
        result = self.steps("device=1000 managed=2000 reset=0 device=4000")
        marks = {leak["bytes"]: leak["released_by_reset"] for leak in result.report["leaks"]}
        self.assertEqual(marks, {1000: True, 2000: True, 4000: False})
        self.assertEqual(row_of(result.report["memory"], kind="device")["peak_bytes"], 4000)
        self.assertIn("reset", result.stderr)


class Kinds(Case):
    def test_each_kind_under_its_own_name(self):
        for step, kind in KINDS.items():
            with self.subTest(step):
                report = self.steps(f"{step}=2M {step}=4M free=0").report
                (memory,) = report["memory"]
                keys = "kind", "allocations", "frees", "live_bytes", "peak_bytes"
                self.assertEqual([memory[key] for key in keys], [kind, 2, 1, 4 * MIB, 6 * MIB])
                self.assertEqual(row_of(report["leaks"], kind=kind)["bytes"], 4 * MIB)

    def test_failed_calls_are_not_counted(self):
        report = self.steps("device=1000 device=0 device=99G managed=0 vmm=1000").report
        self.assertEqual(sum(row["allocations"] for row in report["memory"]), 1)

    def test_pitched_rows_count_with_their_padding(self):
        result = self.play("driver", "pitched")
        self.assert_leaks(result, [30 * shown(result, "pitch")[0]])

    def test_vmm_lives_while_any_handle_or_mapping_does(self):
        for dropped, is_live in (
            ("release", True),
            ("unmap_both", True),
            ("release unmap_one", True),
            ("retain release unmap_both", True),
            ("release unmap_both", False),
            ("unmap_both release", False),
            ("retain release unmap_both release", False),
        ):
            with self.subTest(dropped):
                result = self.play("driver", "vmm_lifetime", *dropped.split())
                self.assert_leaks(result, [4 * MIB] * is_live)


class History(Case):
    def test_exact_breakdown_of_the_peak(self):
        result = self.play("driver", "peak")
        self.assert_clean(result)
        spike, base = result.report["peak"]
        self.assertEqual((spike["bytes"], spike["blocks"]), (20 * MIB, 2))
        self.assertEqual((base["bytes"], base["blocks"]), (3 * MIB + 5, 1))
        self.assert_at(spike["stack"][0], SITES, "/* spike */")
        self.assert_at(base["stack"][0], SITES, "/* base */")
        self.assertEqual(sizes(result.report["peak_by_library"]), [23 * MIB + 5])

    def test_peak_of_a_gpu_is_one_moment_across_kinds(self):
        report = self.steps("device=10M free=0 device=6M async=4M vmm=2M free=1 array=1M").report
        self.assertEqual(sizes(report["peak"]), [2 * MIB, 4 * MIB, 6 * MIB])
        (total,) = report["totals"]
        self.assertEqual(total["peak_bytes"], 12 * MIB)
        self.assertEqual(max(point["live_bytes"] for point in total["timeline"]), 12 * MIB)

    def test_churn_and_what_the_pool_saved(self):
        result = self.play("driver", "churn")
        (site,) = result.report["churn"]
        self.assertEqual((site["blocks"], site["bytes"]), (500, 500 * 4 * KIB))
        self.assert_at(site["stack"][0], SITES, "/* temporary */")
        self.assertEqual(row_of(result.report["pools"], kind="device")["hits"], 499)
        self.assertEqual(result.report["advice"], [])
        self.assertIn("estimate", result.stderr)

    def test_advice_names_the_setting(self):
        pairs = " ".join(f"KIND=8M free={i}" for i in range(30))
        shrinking = " ".join(f"device={200 - 6 * i}M free={i}" for i in range(30))
        for steps, options, word in (
            (pairs.replace("KIND", "device"), {"MAX_IDLE": "1M"}, r"CUDAPOOL_MAX_IDLE\b"),
            (pairs.replace("KIND", "pinned"), {"MAX_IDLE_PINNED": "1M"}, "MAX_IDLE_PINNED"),
            (shrinking, {"MAX_SHARED": "4M", "MAX_IDLE": "100%"}, "CUDAPOOL_MAX_SHARED"),
            ("device=100M " * 30, {}, "did not help"),
        ):
            with self.subTest(word):
                (advice,) = self.steps(steps, **options).report["advice"]
                self.assertRegex(advice, word)


class Mistakes(Case):
    def test_each_bad_free_with_its_stacks(self):
        for mode in "pool", "track":
            with self.subTest(mode):
                result = self.play("driver", "bad_frees", MODE=mode)
                self.assert_leaks(result, [])
                self.check_errors(result.report["errors"])
                self.assertIn("double free", result.stderr.lower())

    def check_errors(self, errors):
        counts = {"double_free": 1, "interior_free": 4, "unknown_free": 1, "wrong_kind_free": 1}
        self.assertEqual({error["type"]: error["count"] for error in errors}, counts)
        for kind, stack, marker in (
            ("double_free", "stack", "second free"),
            ("double_free", "allocated_at", "doomed block"),
            ("double_free", "freed_at", "first free"),
            ("interior_free", "stack", "interior free"),
            ("interior_free", "allocated_at", "live block"),
            ("unknown_free", "stack", "unknown free"),
            ("wrong_kind_free", "stack", "wrong kind"),
        ):
            self.assert_at(row_of(errors, type=kind)[stack][0], SITES, f"/* {marker} */")


class ExitOrder(Case):
    def each_runtime(self):
        return (
            ("runtime-static", {}),
            ("runtime-shared", {}),
            ("runtime-shared", {"CUDASIM_RUNTIME_BYPASS": 1}),
        )

    def test_frees_in_handlers_and_destructors_are_no_leaks(self):
        for program, env in self.each_runtime():
            with self.subTest(program, **env):
                result = self.play(program, "exit_handlers", env=env)
                plain = self.play(program, "exit_handlers", env=env, preload=())
                self.assertEqual(result.stdout, plain.stdout)
                self.assert_leaks(result, [77])

    def test_global_destroyed_after_the_runtime_shut_down(self):
        for program, env in self.each_runtime():
            with self.subTest(program, **env):
                # A runtime that bypasses the hooks is not checked, which fails the gate.
                gate = {"LEAK_EXIT_CODE": 9, "status": 9 if env else 0}
                self.assert_clean(self.play(program, "global_owner", env=env, **gate))
