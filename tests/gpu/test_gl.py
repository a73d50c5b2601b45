"""GL interop through both registration APIs, in a headless EGL context."""

from tests import harness
from tests.gpu.case import GpuCase


class Gl(GpuCase):
    source = "programs/gl_interop.cu"

    def setUp(self):
        if not (harness.BUILD / "gpu/gl_interop").exists():
            self.skipTest("not built: it needs the EGL and GL headers")

    def assert_gl_leaks(self, run, sizes):
        for marker, size in sizes.items():
            self.assert_leak(run, marker, size, "gl")
        self.assert_leak_count(run, len(sizes))

    def test_forgotten_buffer(self):
        run = self.succeed("forget_one_buffer")
        self.assert_gl_leaks(run, {"@buffer": 20004})
        self.assertEqual(self.entry(run, "totals", space="gl")["peak_bytes"], 1000 + 20004 + 300000)
        self.assert_on_first_screen(run.text, "@buffer")

    def test_forgotten_buffer_object(self):
        self.assert_gl_leaks(self.succeed("forget_one_buffer_object"), {"@object": 4444})

    def test_forgotten_images(self):
        sizes = {"@texture": 60 * 30 * 16, "@renderbuffer": 100 * 50 * 4}
        self.assert_gl_leaks(self.succeed("forget_images"), sizes)

    def test_state_and_error_flag_are_untouched(self):
        self.assert_leak_count(self.compare("gl_state"), 0)

    def test_same_name_in_two_contexts(self):
        sizes = {"@first_context": 1111, "@second_context": 2222}
        self.assert_gl_leaks(self.succeed("same_name_resources"), sizes)

    def test_same_object_name_in_two_contexts(self):
        self.assert_gl_leaks(self.succeed("same_name_objects"), {"@other_context": 2222})

    def test_failed_unregister_releases_nothing(self):
        self.assert_gl_leaks(self.compare("failed_unregister"), {"@survivor": 3333})

    def test_registration_outlives_its_green_context(self):
        self.assert_clean(self.compare("outlive_green_context"))
