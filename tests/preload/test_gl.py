"""GL registrations are counted apart from device memory, and GL cannot tell."""

from tests.preload.support import Case, row_of

GL = "programs/gl.c"


class StaticRuntime(Case):
    program, bypass = "runtime-static", 0

    def gl(self, *arguments, **options):
        env = {"CUDASIM_RUNTIME_BYPASS": self.bypass}
        return self.play(self.program, *arguments, env=env, **options)

    def test_forgotten_registrations(self):
        report = self.gl("gl_leaks", LIMIT="1K").report
        (memory,) = report["memory"]
        keys = "kind", "allocations", "frees", "peak_bytes"
        self.assertEqual([memory[key] for key in keys], ["gl", 5, 2, 15000 + 64 * 32 * 4])
        self.assertEqual(len(report["leaks"]), 3)
        for size, marker in (1000, "legacy"), (4000, "buffer"), (64 * 32 * 4, "image"):
            leak = row_of(report["leaks"], kind="gl", bytes=size)
            self.assert_at(leak["stack"][0], GL, f"/* {marker} leak */")

    def test_sizes_of_mipmaps_and_renderbuffers(self):
        self.assert_leaks(self.gl("gl_images"), [(4**3 + 2**3) * 4, 30 * 20 * 8])

    def test_sizes_of_luminance_and_intensity_formats(self):
        leaks = self.gl("gl_legacy_formats").report["leaks"]
        self.assertEqual(sum(row["bytes"] for row in leaks), 10 * 10 * (1 + 2 + 4))

    def test_failed_unregister_releases_nothing(self):
        self.assert_leaks(self.gl("gl_failed_unregister"), [1000, 2000])

    def test_one_name_in_unshared_contexts_is_two_buffers(self):
        self.assert_leaks(self.gl("gl_unshared_contexts"), [2000])

    def test_bindings_and_error_flag_are_untouched(self):
        self.assert_leaks(self.gl("gl_state", 4, 6), [8 * 8 * 4, 1000])

    def test_old_gl_gives_size_unknown(self):
        for version in (2, 1), (3, 3):
            with self.subTest(version):
                result = self.gl("gl_state", *version, LEAK_EXIT_CODE=9, status=9)
                self.assertEqual(
                    [row["size_unknown"] for row in result.report["leaks"]], [True] * 2
                )
                self.assertIn("size unknown", result.stderr)

    def test_registering_each_frame_is_pointed_out(self):
        report = self.gl("gl_every_frame").report
        site = row_of(report["churn"], kind="gl", blocks=60)
        self.assert_at(site["stack"][0], GL, "/* each frame */")
        self.assertIn("GL", report["advice"][0])


class SharedRuntime(StaticRuntime):
    program = "runtime-shared"


class RuntimeThatBypassesTheHooks(StaticRuntime):
    program, bypass = "runtime-shared", 1
