"""A library built without libbacktrace names functions, and says how to get lines."""

from tests.preload.support import BUILT, Case, functions

WITHOUT = (BUILT / "symtab" / "libcudapool.so",)


class WithoutBacktrace(Case):
    def test_names_functions_and_says_how_to_get_lines(self):
        result = self.play("driver", "deep_stack", preload=WITHOUT, STACK_DEPTH=128)
        stack = result.report["leaks"][0]["stack"]
        self.assertEqual((functions(stack)[0], functions(stack)[-1]), ("allocate", "main"))
        self.assertEqual({frame["line"] for frame in stack}, {None})
        self.assertIn("built without libbacktrace", result.stderr)

    def test_names_are_those_that_libbacktrace_finds(self):
        def outermost_names(**options):
            leaks = self.play("driver", "alternating_routes", 4, 80, **options).report["leaks"]
            return {f["offset"]: f["function"] for leak in leaks for f in leak["stack"]}

        expected, found = outermost_names(), outermost_names(preload=WITHOUT)
        self.assertGreater(len(expected), 3)
        # With lines, two calls on one line are one row, and either may stand for it.
        self.assertEqual(expected.items() - found.items(), set())
        self.assertEqual(set(found.values()), set(expected.values()))

    def test_stripped_program_has_offsets(self):
        result = self.play("driver-stripped", "deep_stack", preload=WITHOUT)
        frame = result.report["leaks"][0]["stack"][0]
        self.assertIsNone(frame["function"])
        self.assertTrue(frame["offset"])
