"""How options are read, and what those that steer the pool do."""

import csv
import os
import pwd
import shutil

from tests.preload.support import (
    BUILT,
    GIB,
    MIB,
    OUT_OF_MEMORY,
    Case,
    needs_native,
    needs_plain_build,
    row_of,
    shown,
)


class Reading(Case):
    def limit_for(self, text):
        result = self.steps("device=1K", LIMIT=text, env={"CUDASIM_MEMORY": "1G"})
        return result.report["totals"][0]["limit_bytes"], result.report["warnings"]

    def test_sizes_as_people_type_them(self):
        for text in (
            *("536870912", "512M", "512m", "512mb", "512MB", "512 MiB", "524288K", "0.5G", ".5 gb"),
            *("50%", "50 %", " 512M ", '"512M"', "'512M'", "512M\r", "512\u00a0MB"),
        ):
            with self.subTest(text):
                self.assertEqual(self.limit_for(text), (GIB // 2, []))

    def test_no_limit(self):
        for text in "", "none", "NONE":
            with self.subTest(text):
                self.assertEqual(self.limit_for(text), (None, []))

    def test_sizes_that_cannot_be_read_are_not_guessed(self):
        for text in "lots", "-1", "1,5G", "0.5", "150%", "512 MB free", "9" * 30, "9999999999T":
            with self.subTest(text):
                limit, (warning,) = self.limit_for(text)
                self.assertIsNone(limit)
                self.assertIn(f"CUDAPOOL_LIMIT={text}", warning)

    def test_bad_value_gets_one_line_and_the_default(self):
        defaults = self.steps("device=1K").report["options"]
        for name, value, accepted in (
            ("MODE", "fast", "track"),
            ("INITIAL_SIZE", "big", "512M"),
            ("MAX_IDLE", "-5%", "50%"),
            ("MAX_SHARED", "1e9", "512M"),
            ("MAX_IDLE_PINNED", "M", "512M"),
            ("FREE", "never", "ordered"),
            ("FILL", "0xff", "poison"),
            ("STACK_DEPTH", "1000", "128"),
            ("LEAK_EXIT_CODE", "256", "255"),
            ("SIGNAL", "KILL", "USR1"),
            ("FAIL_AT", "third", "number"),
            ("HELP", "please", "1"),
        ):
            with self.subTest(name):
                result = self.steps("device=1K", REPORT="none", **{name: value})
                (line,) = result.stderr.splitlines()
                self.assertIn(f"CUDAPOOL_{name}={value}", line)
                self.assertIn(accepted, line)
                self.assertIn(result.report["warnings"][0], line)
                name = f"CUDAPOOL_{name}"
                self.assertEqual(result.report["options"][name], defaults[name])

    def test_unknown_names(self):
        for name in "CUDAPOOL_LIMT", "cudapool_limit":
            with self.subTest(name):
                result = self.steps("device=4M", env={name: "1M"})
                (warning,) = result.report["warnings"]
                self.assertRegex(warning, f"{name}.*LIMIT")
                self.assertEqual(result.stderr.count(warning), 2, "at once, and in the report")
                self.assertEqual(shown(result, "device"), [0])

    def test_help_needs_no_cuda_and_shows_the_values_in_force(self):
        text = self.play("loader", "no_cuda_here", HELP=1, LIMIT="123M").stderr
        self.assertRegex(text, r"CUDAPOOL_LIMIT\s+123M")
        for name in self.steps("device=1K").report["options"]:
            self.assertIn(name, text)

    @needs_native
    @needs_plain_build
    def test_set_uid_program_ignores_paths(self):
        if os.geteuid() != 0:
            self.skipTest("only root can make a program that is set-uid to another user")
        program = shutil.copy(BUILT / "api", self.folder)
        os.chown(program, pwd.getpwnam("nobody").pw_uid, -1)
        os.chmod(program, 0o4755)
        self.folder.chmod(0o777)
        paths = {name: self.folder / name for name in ("REPORT", "JSON", "TRACE", "SUPPRESSIONS")}
        paths["SUPPRESSIONS"].write_text("leak:*\n")
        result = self.play(program, "steps", "secure", "device=1K", status=None, **paths)
        if shown(result, "secure") in ([], [0]) and result.returncode >= 0:
            self.skipTest("set-uid has no effect here, or another user cannot read the build")
        self.assertEqual(self.files(), ["SUPPRESSIONS", "api"])
        self.assertIn("set-uid", result.stderr)
        self.assertIn("leaked", result.stderr)


class Effects(Case):
    def calls(self, steps, name="cuMemAlloc", **options):
        return shown(self.steps(f"{steps} calls={name}", **options), "calls")[0]

    def pool(self, steps, **options):
        return row_of(self.steps(steps, **options).report["pools"], kind="device")

    def test_mode(self):
        for mode, calls in ("pool", 1), ("track", 2), ("TRACK", 2), ("off", 2):
            with self.subTest(mode):
                self.assertEqual(self.calls("device=4M free=0 device=4M", MODE=mode), calls)

    def test_off_neither_limits_nor_reports(self):
        result = self.steps("device=4M", MODE="off", LIMIT="1M", LEAK_EXIT_CODE=9)
        self.assertEqual((shown(result, "device"), result.stderr, result.report), ([0], "", None))

    def test_initial_size_is_one_slab_that_stays(self):
        steps = "device=100M device=100M free=0 free=1 device=256M free=2"
        pool = self.pool(steps, INITIAL_SIZE="256M", MAX_IDLE=0, MAX_SHARED=0)
        self.assertEqual((pool["driver_allocations"], pool["reserved_bytes"]), (1, 256 * MIB))

    def test_initial_size_that_does_not_fit(self):
        result = self.steps("device=4M", INITIAL_SIZE="1G", LIMIT="64M")
        self.assertEqual(shown(result, "device"), [0])
        self.assertIn("CUDAPOOL_INITIAL_SIZE", result.report["warnings"][0])

    def test_max_idle(self):
        steps = "device=100M " * 4 + "free=0 free=1 free=2 free=3"
        for cap, idle in ("0", 0), ("250M", 200), ("100%", 400):
            with self.subTest(cap):
                self.assertEqual(self.pool(steps, MAX_IDLE=cap)["idle_bytes"], idle * MIB)

    def test_max_shared(self):
        steps = "device=64M free=0 " + "device=4M " * 8
        self.assertEqual(self.calls(steps), 1)
        self.assertEqual(self.calls(steps, MAX_SHARED=0), 9)
        self.assertEqual(self.calls("device=1K " * 8, MAX_SHARED=0), 8)

    def test_max_idle_pinned(self):
        for cap, calls in ("", 1), ("0", 2), ("4M", 2):
            with self.subTest(cap):
                steps = "pinned=8M free=0 pinned=8M"
                self.assertEqual(self.calls(steps, "cuMemHostAlloc", MAX_IDLE_PINNED=cap), calls)

    def test_ordered_free_does_not_wait_unless_the_driver_is_too_old(self):
        steps = "device=4M free=0 calls=cuCtxSynchronize calls=cuCtxWaitEvent"
        for free, version, calls in (
            ("wait", 13000, [1, 0]),
            ("ordered", 13000, [0, 1]),
            ("ordered", 12040, [1, 0]),
        ):
            with self.subTest(free, version=version):
                result = self.steps(steps, FREE=free, env={"CUDASIM_DRIVER_VERSION": version})
                self.assertEqual(shown(result, "calls"), calls)

    def test_fill(self):
        for fill, byte in ("zero", 0), ("poison", 0xFF):
            for block in "device=1000", "device=3M", "pinned=1000", "async=1000":
                with self.subTest(fill, block=block):
                    steps = f"{block} contents=0 scribble=0 free=0 {block} contents=1"
                    self.assertEqual(shown(self.steps(steps, FILL=fill), "contents"), [byte] * 2)

    def test_fail_at(self):
        steps = "device=1K", "pinned=1K", "managed=1K", "async=1K", "vmm=2M", "array=1K"
        for number in range(1, len(steps) + 2):
            with self.subTest(number):
                result = self.steps(" ".join(steps), FAIL_AT=number)
                statuses = [shown(result, step.split("=")[0])[0] for step in steps]
                self.assertEqual(statuses, [OUT_OF_MEMORY * (n == number) for n in range(1, 7)])

    def test_trace(self):
        path = self.folder / "trace.csv"
        self.steps("device=1000 device=3M free=0 device=99G", TRACE=path)
        rows = list(csv.DictReader(path.read_text().splitlines()))
        self.assertEqual([*rows[0]], ["Thread", "Time", "Action", "Pointer", "Size", "Stream"])
        self.assertEqual(
            [(row["Action"], int(row["Size"])) for row in rows],
            [
                ("allocate", 1000),
                ("allocate", 3 * MIB),
                ("free", 1000),
                ("allocate failure", 99 * GIB),
            ],
        )
        self.assertEqual(rows[0]["Pointer"], rows[2]["Pointer"])
