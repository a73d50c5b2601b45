"""Failing a CI job on leaks: the exit code and suppressions."""

import codecs

from tests.preload.support import MIB, Case, sizes

MESH, INLINED = [77, 3003], [5 * MIB + 1]


class ExitCode(Case):
    def test_only_an_otherwise_successful_run_that_leaked(self):
        for steps, status in (
            ("device=1K", 9),
            ("device=1K exit=0", 9),
            ("device=1K exit=3", 3),
            ("device=1K free=0", 0),
        ):
            with self.subTest(steps):
                self.steps(steps, LEAK_EXIT_CODE=9, status=status)

    def test_with_no_report_at_all(self):
        result = self.play(
            "driver", "buffered_output", LEAK_EXIT_CODE=9, REPORT="none", JSON="none", status=9
        )
        self.assertEqual((result.stdout, result.stderr), ("the program's last words\n", ""))


class NotChecked(Case):
    def bypass(self, scenario, **options):
        return self.play("runtime-shared", scenario, env={"CUDASIM_RUNTIME_BYPASS": 1}, **options)

    def test_replaces_no_leaks(self):
        result = self.bypass("global_owner")
        self.assertFalse(result.report["complete"])
        self.assertIn("cannot be hooked", result.report["not_checked"])
        self.assertIn(f"): not checked: {result.report['not_checked']}\n", result.stderr)
        self.assertNotIn("no leaks", result.stderr)

    def test_stands_beside_the_leaks_that_were_seen(self):
        self.assertIn(
            "leaked, 1.21 KiB; the rest not checked: ", self.bypass("runtime_calls").stderr
        )

    def test_fails_the_gate_with_no_report_at_all(self):
        self.bypass("global_owner", LEAK_EXIT_CODE=9, REPORT="none", JSON="none", status=9)

    def test_is_null_in_an_ordinary_run(self):
        self.assertIsNone(self.steps("device=1K").report["not_checked"])


class Suppressions(Case):
    def suppress(self, contents, **options):
        path = self.folder / "leaks.supp"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return self.play("driver", "leaks", SUPPRESSIONS=path, **options)

    def test_patterns(self):
        for pattern, suppressed in (
            ("load_mesh", MESH),
            ("d_me", MESH),
            ("^load*sh$", MESH),
            ("^mesh", []),
            ("load$", []),
            ("inlined_helper", INLINED),
            ("sites.c", MESH + INLINED),
            ("/driver$", MESH + INLINED),
            ("*", MESH + INLINED),
        ):
            with self.subTest(pattern):
                report = self.suppress(f"leak:{pattern}\n").report
                self.assertEqual(sizes(report["suppressed"]), suppressed)
                self.assertEqual(sizes(report["leaks"] + report["suppressed"]), MESH + INLINED)

    def test_files_as_editors_save_them(self):
        text = "leak:load_mesh\n# ours\n\nleak:inlined_helper\n"
        for name, contents in {
            "BOM": codecs.BOM_UTF8 + text.encode(),
            "CRLF": text.replace("\n", "\r\n"),
            "no last newline": text.rstrip(),
            "spaces": " \t" + text.replace(":", " : ").replace("\n", " \n  "),
        }.items():
            with self.subTest(name):
                result = self.suppress(contents, LEAK_EXIT_CODE=9)
                self.assertEqual(result.report["warnings"], [])
                self.assert_leaks(result, [])

    def test_bad_line_is_named_and_the_rest_apply(self):
        result = self.suppress(
            "# ours\ninlined_helper\nleak:load_mesh\n", LEAK_EXIT_CODE=9, status=9
        )
        (warning,) = result.report["warnings"]
        self.assertIn("leaks.supp:2", warning)
        self.assert_leaks(result, INLINED)

    def test_file_that_cannot_be_read(self):
        for path in self.folder / "missing", self.folder:
            with self.subTest(path):
                result = self.play("driver", "leaks", SUPPRESSIONS=path)
                self.assertIn(str(path), result.report["warnings"][0])
                self.assert_leaks(result, MESH + INLINED)
